#include "controller/backend/docker/docker_helper.h"

#include "controller/backend/docker/docker_container.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/engine.h"
#include "controller/backend/docker/engine_frames.h"

#define HELPER_TIMEOUT_MS (80 * 1000)
#define OUTPUT_MAX (256 * KIB)
#define ID_DIGITS 13

/* Takes `framed`. */
static int read_output(struct stream *framed, struct buf *output, struct error *err)
{
    AUTO_STREAM struct stream *stream = engine_unframe(framed, ENGINE_ERRORS_MERGED);

    output->max = OUTPUT_MAX;
    int r = stream_read_all(stream, output);
    return r < 0 ? error_sys(err, r, "Berth's helper did not finish") : 0;
}

static int check_status(int64_t status, const struct buf *output, struct error *err)
{
    if (status == 0)
        return 0;
    return error_set(err, EIO, "Berth's helper ended with status %lld: %.*s", (long long)status,
                     SLICE_ARG(slice_trim(buf_slice(output))));
}

static int create(const char *id, const char *image, const cJSON *command, const cJSON *given,
                  struct error *err)
{
    AUTO_JSON cJSON *config = cJSON_CreateObject();
    cJSON *host = cJSON_Duplicate(given, true);
    SCOPED_SHIELD(); /* or it could be made after it has been removed */

    json_set_string(config, "Image", image);
    json_set_string(config, "User", "0:0");
    json_set_string(config, "WorkingDir", "/");
    json_set(config, "Entrypoint", cJSON_Duplicate(command, true));
    json_set_raw(config, "Healthcheck", slice_of("{\"Test\":[\"NONE\"]}"));
    json_set(config, "HostConfig", host);
    json_set_bool(host, "ReadonlyRootfs", true);
    json_append_string(cJSON_AddArrayToObject(host, "CapDrop"), "ALL");
    json_set_string(cJSON_AddObjectToObject(host, "LogConfig"), "Type", "none");
    return docker_container_create(id, 0, config, err);
}

static int run_to_end(const char *id, struct buf *output, struct error *err)
{
    AUTO_FREE char *name = docker_container_name(id, 0);
    AUTO_FREE char *attach = xasprintf("/containers/%s/attach?stream=1&stdout=1&stderr=1", name);
    AUTO_STREAM struct stream *framed = NULL;
    AUTO_JSON cJSON *end = NULL;
    SCOPED_TIMEOUT(HELPER_TIMEOUT_MS);

    int r = engine_hijack(attach, NULL, &framed, err);
    r = r ?: docker_container_call("POST", id, 0, "/start", NULL, NULL, err);
    r = r ?: read_output(TAKE_PTR(framed), output, err);
    r = r ?: docker_container_call("POST", id, 0, "/wait", NULL, &end, err);
    return r ?: check_status(json_get_int(end, "StatusCode", -1), output, err);
}

int docker_helper_run(const cJSON *command, const cJSON *host, struct buf *output,
                      struct error *err)
{
    struct docker_image own;
    char id[ID_DIGITS + 1];

    int r = docker_image_own(&own, err);
    if (r < 0)
        return r;

    /* It belongs to no workspace, so if this controller dies, the next one removes it. */
    random_hex(id, sizeof(id));
    r = create(id, own.id, command, host, err) ?: run_to_end(id, output, err);

    SCOPED_SHIELD();
    docker_container_remove(id, 0, IGNORE_ERROR);
    return r;
}

/* The engine notes an exec's status before it ends its output. */
int docker_helper_exec(const struct record *record, const cJSON *command, struct error *err)
{
    AUTO_JSON cJSON *config = cJSON_CreateObject(), *options = cJSON_CreateObject();
    AUTO_JSON cJSON *exec = NULL, *end = NULL;
    AUTO_BUF struct buf output = {0};
    struct stream *framed;
    SCOPED_TIMEOUT(HELPER_TIMEOUT_MS);

    json_set(config, "Cmd", cJSON_Duplicate(command, true));
    json_set_string(config, "WorkingDir", "/");
    json_set_bool(config, "AttachStderr", true);
    int r =
        docker_container_call("POST", record->id, record->generation, "/exec", config, &exec, err);
    if (r < 0)
        return r;

    AUTO_FREE char *id = http_escape(json_get_string(exec, "Id") ?: "");
    AUTO_FREE char *start = xasprintf("/exec/%s/start", id), *ask = xasprintf("/exec/%s/json", id);
    r = engine_hijack(start, options, &framed, err) ?: read_output(framed, &output, err);
    r = r ?: engine_call("GET", ask, NULL, &end, err);
    return r ?: check_status(json_get_int(end, "ExitCode", -1), &output, err);
}
