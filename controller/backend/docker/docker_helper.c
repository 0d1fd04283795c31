#include "controller/backend/docker/docker_helper.h"

#include "controller/backend/docker/docker_container.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/engine.h"
#include "controller/backend/docker/engine_frames.h"

#define HELPER_TIMEOUT_MS (80 * 1000)
#define OUTPUT_MAX (256 * KIB)

static int read_output(struct stream *stdio, struct buf *output, struct error *err)
{
    output->max = OUTPUT_MAX;
    int r = stream_read_all(stdio, output);
    return r < 0 ? error_sys(err, r, "Berth's helper did not finish") : 0;
}

static int check_status(int64_t status, const struct buf *output, struct error *err)
{
    if (status == 0)
        return 0;
    return error_set(err, EIO, "Berth's helper ended with status %lld: %.*s", (long long)status,
                     SLICE_ARG(slice_trim(buf_slice(output))));
}

static int create(const char *id, const char *image_id, const struct docker_helper *helper,
                  struct error *err)
{
    AUTO_JSON cJSON *config = cJSON_CreateObject();
    cJSON *host = cJSON_Duplicate(helper->host, true);
    SCOPED_SHIELD(); /* or it could be made after it has been removed */

    json_set_string(config, "Image", image_id);
    json_set_string(config, "User", "0:0");

    /* It is the host's root, and the image's PATH begins in a home folder that may be mounted. */
    json_set_raw(config, "Env", slice_of("[\"PATH=/usr/sbin:/usr/bin:/sbin:/bin\",\"HOME=/\"]"));
    json_set_string(config, "WorkingDir", "/");
    if (helper->command)
        json_set(config, "Entrypoint", cJSON_Duplicate(helper->command, true));
    json_set_bool(config, "OpenStdin", helper->converse);
    json_set_bool(config, "StdinOnce", helper->converse);
    json_set_raw(config, "Healthcheck", slice_of("{\"Test\":[\"NONE\"]}"));
    json_set(config, "HostConfig", host);
    json_set_bool(host, "ReadonlyRootfs", true);
    json_append_string(cJSON_AddArrayToObject(host, "CapDrop"), "ALL");
    json_set_string(cJSON_AddObjectToObject(host, "LogConfig"), "Type", "none");
    return docker_container_create(id, 0, config, err);
}

static int start(const char *id, const struct docker_helper *helper, struct error *err)
{
    AUTO_FREE char *name = docker_container_name(id, 0);
    AUTO_FREE char *attach = xasprintf("/containers/%s/attach?stream=1&stdout=1&stderr=1&stdin=%d",
                                       name, helper->converse != NULL);
    struct stream *framed = NULL;

    int r = helper->output || helper->converse ? engine_hijack(attach, NULL, &framed, err) : 0;
    AUTO_STREAM struct stream *stdio = framed ? engine_unframe(framed, ENGINE_ERRORS_MERGED) : NULL;
    r = r ?: docker_container_call("POST", id, 0, "/start", NULL, NULL, err);
    if (r == 0 && helper->converse)
        return helper->converse(stdio, helper->context, err);
    return r == 0 && helper->output ? read_output(stdio, helper->output, err) : r;
}

static int wait_for_status(const char *id, struct error *err)
{
    AUTO_FREE char *name = docker_container_name(id, 0);
    AUTO_FREE char *path = xasprintf("/containers/%s/wait", name);
    AUTO_RESPONSE struct http_response response = {0};
    AUTO_BUF struct buf outcome = {0};
    int64_t status;

    int r =
        engine_open("POST", path, NULL, &response, err) ?: http_read_body(&response, &outcome, err);
    if (r < 0)
        return r;
    if (slice_to_int(json_member(buf_slice(&outcome), "StatusCode"), 0, UINT8_MAX, &status) < 0)
        return error_set(err, EPROTO, "the Docker engine does not say how a container ended");
    return (int)status;
}

int docker_run_once(const struct docker_helper *helper, struct error *err)
{
    struct docker_image own;
    char id[NAMED_ID_DIGITS + 1];

    int r = helper->image_id ? 0 : docker_image_own(&own, err);
    if (r < 0)
        return r;

    /* It belongs to no workspace, so if this controller dies, the next one removes it. */
    random_hex(id, sizeof(id));
    r = create(id, helper->image_id ?: own.id, helper, err);
    if (r == 0 && helper->command)
        r = start(id, helper, err) ?: helper->converse ? 0 : wait_for_status(id, err);

    SCOPED_SHIELD();
    docker_container_remove(id, 0, IGNORE_ERROR);
    return r;
}

cJSON *docker_chore_host(const cJSON *mounts)
{
    const char *const on_files[] = {"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "SETFCAP"};
    cJSON *host = cJSON_CreateObject();

    json_set(host, "CapAdd", cJSON_CreateStringArray(on_files, ARRAY_SIZE(on_files)));
    json_set_string(host, "NetworkMode", "none");
    json_set(host, "Mounts", cJSON_Duplicate(mounts, true));
    return host;
}

int docker_run_chore(const char *const *argv, const cJSON *mounts, struct error *err)
{
    AUTO_JSON cJSON *command = argv ? cJSON_CreateArray() : NULL, *host = docker_chore_host(mounts);

    for (size_t i = 0; argv && argv[i]; i++)
        json_append_string(command, argv[i]);
    int status = docker_run_once(&(struct docker_helper){.command = command, .host = host}, err);
    if (status > 0 && argv)
        return error_set(err, EIO, "%s ended with status %d", argv[0], status);
    return status;
}

int docker_helper_run(const cJSON *command, const cJSON *host, struct buf *output,
                      struct error *err)
{
    const struct docker_helper helper = {.command = command, .host = host, .output = output};
    SCOPED_TIMEOUT(HELPER_TIMEOUT_MS);

    int status = docker_run_once(&helper, err);
    return status < 0 ? status : check_status(status, output, err);
}

/* The engine notes an exec's status before it ends its output. */
int docker_helper_exec(const struct record *record, const cJSON *command, struct buf *output,
                       struct error *err)
{
    AUTO_FREE char *path = NULL;
    AUTO_JSON cJSON *end = NULL;
    struct stream *framed;
    SCOPED_TIMEOUT(HELPER_TIMEOUT_MS);

    int r = docker_container_start_exec(record, command, false, &path, &framed, err);
    if (r < 0)
        return r;

    AUTO_STREAM struct stream *stdio = engine_unframe(framed, ENGINE_ERRORS_MERGED);
    r = read_output(stdio, output, err) ?: engine_call("GET", path, NULL, &end, err);
    return r ?: check_status(json_get_int(end, "ExitCode", -1), output, err);
}
