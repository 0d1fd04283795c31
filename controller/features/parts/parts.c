/*
 * The image's heavy parts. A first set-up builds only the starter image, which has stand-ins for
 * them (image/parts/). This has the complete image built, and copies the parts from it into the
 * volume that containers of a starter mount. The build takes nothing from a workspace or a request.
 *
 * Nothing is stored: the volume says that there may be work, and the engine what is left of it.
 */
#include "controller/backend/docker/docker_builder.h"
#include "controller/backend/docker/docker_helper.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/docker_volume.h"
#include "controller/base/background.h"
#include "controller/base/feature.h"
#include "controller/base/findings.h"
#include "controller/base/process.h"
#include "controller/base/settings.h"
#include "controller/workspace/trial.h"
#include "lib/base/log.h"

#include <fcntl.h>

#define DELAY_MS 10000 /* so that it takes nothing from a start */
#define FIRST_RETRY_MS 20000
#define LAST_RETRY_MS ((int64_t)60 * 60 * 1000)

#define PARTS "the JVM languages, Chromium and the Kubernetes tools"

static struct {
    bool is_due, is_watched, is_building;
    struct shared_volume filled;

    /* After a failure. Another image is tried at once. */
    char *problem, image_id[IMAGE_ID_MAX];
    int64_t pause_ms, retry_at;
} parts;

/* In the volume, which is /parts. With no `image_id`, Berth's own image does it. */
static int run_script(const char *image_id, const char *script, struct error *err)
{
    const char *const argv[] = {"sh", "-c", script};
    AUTO_JSON cJSON *command = cJSON_CreateStringArray(argv, ARRAY_SIZE(argv));
    AUTO_JSON cJSON *mounts = cJSON_CreateArray();
    AUTO_BUF struct buf output = {0};

    docker_volume_mount(mounts, docker_volume_of_parts().name, "/parts");
    AUTO_JSON cJSON *host = docker_chore_host(mounts);
    int status =
        docker_run_once(&(struct docker_helper){image_id, command, host, .output = &output}, err);
    if (status > 0)
        return error_set(err, EIO, "cannot write to their volume: %.*s",
                         SLICE_ARG(slice_trim(buf_slice(&output))));
    return status;
}

/* For image/parts/await-parts. */
static int tell_stand_ins(const char *status, struct error *err)
{
    AUTO_FREE char *script =
        xasprintf("echo %s >/parts/new && mv /parts/new /parts/status", status);

    return run_script(NULL, script, err);
}

/* It ends with the controller. The engine keeps each step that is done, for the next attempt. */
static int build(struct error *err)
{
    AUTO_BUILDER struct docker_builder builder = {0};
    AUTO_PROCESS struct process process = {0};
    AUTO_FREE char *path = settings_data_path("image.log");

    AUTO_CLOSE int log = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (log < 0)
        return error_errno(err, "cannot write %s", path);
    struct process_spec spec = {(const char *const *)builder.argv, .fds = {0, log, log}};
    int r = docker_builder_find(DEFAULT_IMAGE, "--complete", &builder, err)
                ?: tell_stand_ins("building", err) ?: process_start(&spec, &process, err);
    if (r < 0)
        return r;

    log_line("building " PARTS " (details in %s)", path);
    if (process_wait(&process) != 0)
        return error_set(err, EIO, "the build failed, and the end of %s says why", path);
    log_line("the image " DEFAULT_IMAGE " is complete");
    return 0;
}

/* The engine refuses to remove the volume while a container has it. */
static int fill_or_remove_volume(struct error *err)
{
    struct shared_volume volume = docker_volume_of_parts();
    struct docker_image image;

    int r = docker_volume_call("DELETE", volume.name, err);
    if (r != -EEXIST)
        return r == -ENOENT ? 0 : r;
    if ((r = docker_volume_find_or_make(&volume, err)) < 0 || streq(volume.mark, parts.filled.mark))
        return r;

    r = docker_image_get(DEFAULT_IMAGE, IMAGE_FOR_OWNER, NULL, &image, err)
            ?: tell_stand_ins("building", err)
                   ?: run_script(image.id, "/usr/local/sbin/copy-parts /parts", err);
    if (r == 0)
        parts.filled = volume;
    return r;
}

/* As `berth setup` does, so that the first workstation of the complete image does not wait. */
static void prepare_image(void)
{
    AUTO_WORKSPACE struct workspace *trial = NULL;
    struct error err;

    if (trial_begin(&err) < 0)
        return;
    trial_start(settings.profile, NULL, &trial, &err);
    trial_end(&err);
}

static void note_failure(const struct docker_image *image, const struct error *err)
{
    parts.problem = xstrdup(err->message);
    memcpy(parts.image_id, image->id, sizeof(parts.image_id));
    parts.pause_ms = MIN(MAX(2 * parts.pause_ms, FIRST_RETRY_MS), LAST_RETRY_MS);
    parts.retry_at = now_ms() + parts.pause_ms;
    log_line("cannot provide " PARTS ": %s", parts.problem);
    tell_stand_ins("failed", IGNORE_ERROR);
}

static void catch_up(void)
{
    struct docker_image image = {0};
    struct error err;

    bool has_work = docker_volume_call("GET", docker_volume_of_parts().name, &err) == 0;
    if (has_work)
        docker_image_inspect(DEFAULT_IMAGE, &image, &err);
    if (has_work && parts.problem && now_ms() < parts.retry_at && streq(image.id, parts.image_id))
        return;
    free(TAKE_PTR(parts.problem));
    if (!has_work)
        return;

    parts.is_building = image.is_starter;
    int r = (image.is_starter ? build(&err) : 0) ?: fill_or_remove_volume(&err);
    parts.is_building = false;
    if (r < 0 && fiber_status() == 0)
        note_failure(&image, &err);
    else if (r == 0 && image.is_starter)
        prepare_image();
}

static void watch(UNUSED void *unused)
{
    while ((parts.is_due || parts.problem) && fiber_sleep(DELAY_MS) == 0) {
        parts.is_due = false;
        catch_up();
    }
    free(TAKE_PTR(parts.problem));
    parts.is_watched = false;
}

static int catch_up_soon(UNUSED struct error *err)
{
    parts.is_due = true;
    if (streq(settings.backend, "docker") && !TAKE_VALUE(parts.is_watched, true))
        background_start(watch, NULL);
    return 0;
}

/* Its container may be the first of a starter, or have an empty volume in place of a pruned one. */
static int note_runtime(UNUSED struct workspace *workspace, UNUSED const struct record *record,
                        UNUSED cJSON *params, struct error *err)
{
    return catch_up_soon(err);
}

static void describe(UNUSED const struct workspace *workspace, enum view view, cJSON *object)
{
    if (view == VIEW_STATUS && parts.is_building)
        json_set_string(object, "imageParts",
                        "The host is building " PARTS ". Their commands wait.");
    else if (view == VIEW_STATUS && parts.problem)
        json_set_string(object, "imageParts",
                        "The host failed to build " PARTS ", and will try again. `berth doctor` "
                        "tells the owner why.");
}

static void check(cJSON *findings)
{
    if (parts.is_building)
        found_ok(findings, "image parts", PARTS " are being built; `berth setup` waits for that");
    else if (parts.problem)
        found_warning(findings, "image parts",
                      "mend that, and run `berth setup` or wait for the next attempt",
                      PARTS " are missing: %s", parts.problem);
}

const struct feature parts_feature = {
    .name = "parts",
    .start = catch_up_soon,
    .hello = note_runtime,
    .describe = describe,
    .check = check,
};
