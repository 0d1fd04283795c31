#include "controller/backend/docker/docker_container.h"

#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/engine.h"
#include "controller/backend/docker/engine_frames.h"

#define NAMED_ID_DIGITS 13 /* the first two groups of a UUID */

char *docker_container_name(const char *workspace_id, int64_t generation)
{
    return xasprintf("berth-%.*s-%lld", NAMED_ID_DIGITS, workspace_id, (long long)generation);
}

int docker_container_create(const char *workspace_id, int64_t generation, cJSON *config,
                            struct error *err)
{
    AUTO_FREE char *name = docker_container_name(workspace_id, generation);
    AUTO_FREE char *path = xasprintf("/containers/create?name=%s", name);

    backend_label(cJSON_AddObjectToObject(config, "Labels"), workspace_id, generation);
    return engine_call("POST", path, config, NULL, err);
}

int docker_container_call(const char *method, const char *workspace_id, int64_t generation,
                          const char *action, const cJSON *body, cJSON **reply, struct error *err)
{
    AUTO_FREE char *name = docker_container_name(workspace_id, generation);
    AUTO_FREE char *escaped = http_escape(name);
    AUTO_FREE char *path = xasprintf("/containers/%s%s", escaped, action);

    return engine_call(method, path, body, reply, err);
}

int docker_container_remove(const char *workspace_id, int64_t generation, struct error *err)
{
    /* v=true takes only the anonymous volumes that an image declares, never the named ones. */
    int r = docker_container_call("DELETE", workspace_id, generation, "?force=true&v=true", NULL,
                                  NULL, err);
    if (r == -EEXIST) /* someone else is removing it */
        r = docker_container_call("POST", workspace_id, generation, "/wait?condition=removed", NULL,
                                  NULL, err);
    return r == -ENOENT ? 0 : r;
}

int docker_container_exec(const struct record *record, const cJSON *command, struct stream **stream,
                          struct error *err)
{
    AUTO_JSON cJSON *config = cJSON_CreateObject(), *exec = NULL, *options = cJSON_CreateObject();
    struct stream *framed;

    json_set(config, "Cmd", cJSON_Duplicate(command, true));
    json_set_string(config, "WorkingDir", "/");
    json_set_bool(config, "AttachStdin", true);
    json_set_bool(config, "AttachStdout", true);
    json_set_bool(config, "AttachStderr", true);
    int r =
        docker_container_call("POST", record->id, record->generation, "/exec", config, &exec, err);
    if (r < 0)
        return r;

    AUTO_FREE char *id = http_escape(json_get_string(exec, "Id") ?: "");
    AUTO_FREE char *path = xasprintf("/exec/%s/start", id);
    if ((r = engine_hijack(path, options, &framed, err)) == 0)
        *stream = engine_unframe(framed, ENGINE_ERRORS_LOGGED);
    return r;
}

cJSON *docker_add_mount(cJSON *mounts, const char *type, const char *source, const char *target)
{
    cJSON *mount = json_append_object(mounts);

    json_set_string(mount, "Type", type);
    json_set_string(mount, "Source", source);
    json_set_string(mount, "Target", target);
    return mount;
}

static int run_to_end(const char *id, struct error *err)
{
    AUTO_FREE char *name = docker_container_name(id, 0);
    AUTO_FREE char *path = xasprintf("/containers/%s/wait", name);
    AUTO_RESPONSE struct http_response response = {0};
    AUTO_BUF struct buf outcome = {0};

    int r = docker_container_call("POST", id, 0, "/start", NULL, NULL, err)
                ?: engine_open("POST", path, NULL, &response, err)
                       ?: http_read_body(&response, &outcome, err);
    if (r < 0)
        return r;
    int64_t status;
    if (slice_to_int(json_member(buf_slice(&outcome), "StatusCode"), 0, UINT8_MAX, &status) < 0)
        return error_set(err, EPROTO, "the Docker engine does not say how a container ended");
    return (int)status;
}

int docker_run_once(const char *image_id, const char *const *argv, const cJSON *mounts,
                    struct error *err)
{
    AUTO_JSON cJSON *config = cJSON_CreateObject();
    cJSON *host = cJSON_AddObjectToObject(config, "HostConfig");
    char id[NAMED_ID_DIGITS + 1];

    json_set_string(config, "Image", image_id);
    json_set_string(config, "User", "0:0");

    /* It is the host's root, and the image's PATH begins in a home folder that may be mounted. */
    json_set_raw(config, "Env", slice_of("[\"PATH=/usr/sbin:/usr/bin:/sbin:/bin\",\"HOME=/\"]"));
    json_set_string(config, "WorkingDir", "/");
    json_append_string(cJSON_AddArrayToObject(host, "CapDrop"), "MKNOD");
    for (size_t i = 0; argv && argv[i]; i++)
        json_append_string(json_get(config, "Entrypoint")
                               ?: cJSON_AddArrayToObject(config, "Entrypoint"),
                           argv[i]);
    json_set_string(host, "NetworkMode", "none");
    json_set(host, "Mounts", cJSON_Duplicate(mounts, true));

    /* It belongs to no workspace, so if this controller dies, the next one removes it. */
    random_hex(id, sizeof(id));
    int r = docker_container_create(id, 0, config, err);
    if (r == 0 && argv)
        r = run_to_end(id, err);

    struct error ignored;
    SCOPED_SHIELD();
    docker_container_remove(id, 0, &ignored);
    return r;
}

int docker_run_chore(const char *const *argv, const cJSON *mounts, struct error *err)
{
    struct docker_image own;

    int status = docker_image_own(&own, err) ?: docker_run_once(own.id, argv, mounts, err);
    if (status > 0 && argv)
        return error_set(err, EIO, "%s ended with status %d", argv[0], status);
    return status;
}
