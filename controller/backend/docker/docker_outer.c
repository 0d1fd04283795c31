#include "controller/backend/docker/docker_outer.h"

#include "controller/backend/docker/docker_container.h"
#include "controller/backend/docker/docker_helper.h"
#include "controller/backend/docker/docker_volume.h"
#include "lib/protocol/outer.h"

#define OWNERS_MINUTES_MAX 30
#define REPORT_INTERVAL_MS 2000
#define READY_REMEMBERED 16
#define CPU_PERIOD_US 100000 /* the engine's, for NanoCpus */

/* Owners layers on which a workstation has been seen to start. */
static struct shared_volume ready[READY_REMEMBERED];

char *docker_outer_new_folder(void)
{
    char digits[OUTER_FOLDER_DIGITS + 1];

    random_hex(digits, sizeof(digits));
    return xasprintf(OUTER_FOLDER_PREFIX "%s", digits);
}

char *docker_outer_target(const char *folder, const char *name, const char *usual)
{
    return folder ? xasprintf("%s/%s", folder, name) : xstrdup(usual);
}

int docker_outer_configure(const struct record *record, const char *folder, cJSON *config,
                           struct error *err)
{
    AUTO_FREE char *program = docker_outer_target(folder, OUTER_PROGRAM, NULL);
    AUTO_FREE char *target = docker_outer_target(folder, OUTER_OWNERS, NULL);

    if (!record->system || !record->image_id)
        return error_set(err, EINVAL, "%s keeps no files, so it can only be hardened",
                         record->name);
    const char *const argv[] = {program, "run", record->system};
    json_set(config, "Entrypoint", cJSON_CreateStringArray(argv, ARRAY_SIZE(argv)));
    json_set_string(config, "WorkingDir", "/");

    struct shared_volume owners = docker_volume_of_image(VOLUME_OWNERS, record->image_id);
    docker_volume_mount(json_get(json_get(config, "HostConfig"), "Mounts"), owners.name, target);
    return docker_volume_find_or_make(&owners, err);
}

bool docker_outer_runs_in(const cJSON *details)
{
    /* An entry of the engine's list has the whole command. */
    const char *program = json_get_string(details, "Path") ?: json_get_string(details, "Command");

    return skip_prefix(program ?: "", OUTER_FOLDER_PREFIX);
}

static int begin_verb(const struct record *record, const char *verb, cJSON *command,
                      struct error *err)
{
    AUTO_JSON cJSON *details = NULL;

    int r =
        docker_container_call("GET", record->id, record->generation, "/json", NULL, &details, err);
    if (docker_outer_runs_in(details)) {
        json_append_string(command, json_get_string(details, "Path"));
        json_append_string(command, verb);
    }
    return r;
}

int docker_outer_begin_command(const struct record *record, cJSON *command, struct error *err)
{
    return begin_verb(record, "enter", command, err);
}

int docker_outer_limit(const struct record *record, struct error *err)
{
    AUTO_FREE char *memory = xasprintf("%lld", (long long)record->memory);
    AUTO_FREE char *quota = xasprintf("%lld", (long long)record->millicpus * CPU_PERIOD_US / 1000);
    AUTO_JSON cJSON *command = cJSON_CreateArray();
    AUTO_BUF struct buf output = {0};

    int r = begin_verb(record, "limit", command, err);
    if (r < 0 || !command->child)
        return r ?: error_set(err, ENOTSUP, "only behind the boundary can limits be changed");
    json_append_string(command, memory);
    json_append_string(command, quota);
    return docker_helper_exec(record, command, &output, err);
}

static bool is_ready(const struct shared_volume *owners)
{
    for (size_t i = 0; i < READY_REMEMBERED; i++)
        if (streq(ready[i].name, owners->name) && streq(ready[i].mark, owners->mark))
            return true;
    return false;
}

static void note_ready(const struct shared_volume *owners)
{
    static size_t count;

    ready[count++ % READY_REMEMBERED] = *owners;
}

/* Returns whether the command has printed anything, or fails if it takes too long. */
static int await_output(const struct record *record, struct stream *output,
                        const struct rpc_progress *progress, struct error *err)
{
    AUTO_FREE char *doing = xasprintf("Preparing the image %s for its first use", record->image);
    struct slice printed;
    int r;
    SCOPED_TIMEOUT((int64_t)OWNERS_MINUTES_MAX * 60 * 1000);

    for (;;) {
        {
            SCOPED_TIMEOUT(REPORT_INTERVAL_MS);
            r = stream_peek(output, &printed);
        }
        if (r != -ETIMEDOUT || fiber_status() < 0)
            break;
        if (progress)
            progress->report(doing, progress->context);
    }
    if (fiber_status() < 0)
        return error_sys(err, fiber_status(), "the image %s is still not prepared", record->image);
    return r >= 0 && printed.len > 0;
}

/* `enter` waits for the boundary. If the container ends instead, connecting will say why. */
int docker_outer_await(const struct record *record, const struct rpc_progress *progress,
                       struct error *err)
{
    AUTO_JSON cJSON *command = cJSON_CreateArray();
    AUTO_STREAM struct stream *output = NULL;

    if (!record_has_outer(record) || !record->image_id)
        return 0;
    struct shared_volume owners = docker_volume_of_image(VOLUME_OWNERS, record->image_id);
    int r = docker_volume_find_or_make(&owners, err);

    /* A later runtime may have Docker's layers to convert, or a quota to apply, which is as slow.
     */
    if (r < 0 || (is_ready(&owners) && record->generation == 1) ||
        (r = docker_outer_begin_command(record, command, err)) < 0)
        return r;

    json_append_string(command, BUNDLE_AGENT);
    json_append_string(command, "--version");
    if (docker_container_exec(record, command, &output, err) < 0)
        return 0;
    if ((r = await_output(record, output, progress, err)) > 0)
        note_ready(&owners);
    return MIN(r, 0);
}
