#include "controller/backend/docker/docker_container.h"

#include "controller/backend/docker/engine.h"
#include "controller/backend/docker/engine_frames.h"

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

static int call_named(const char *method, const char *name, const char *action, const cJSON *body,
                      cJSON **reply, struct error *err)
{
    AUTO_FREE char *escaped = http_escape(name);
    AUTO_FREE char *path = xasprintf("/containers/%s%s", escaped, action);

    return engine_call(method, path, body, reply, err);
}

int docker_container_call(const char *method, const char *workspace_id, int64_t generation,
                          const char *action, const cJSON *body, cJSON **reply, struct error *err)
{
    AUTO_FREE char *name = docker_container_name(workspace_id, generation);

    return call_named(method, name, action, body, reply, err);
}

int docker_container_remove_named(const char *name, struct error *err)
{
    /* v=true takes only the anonymous volumes that an image declares, never the named ones. */
    int r = call_named("DELETE", name, "?force=true&v=true", NULL, NULL, err);

    if (r == -EEXIST) /* someone else is removing it */
        r = call_named("POST", name, "/wait?condition=removed", NULL, NULL, err);
    return r == -ENOENT ? 0 : r;
}

int docker_container_remove(const char *workspace_id, int64_t generation, struct error *err)
{
    AUTO_FREE char *name = docker_container_name(workspace_id, generation);

    return docker_container_remove_named(name, err);
}

int docker_container_start_exec(const struct record *record, const cJSON *command, bool with_input,
                                char **path, struct stream **framed, struct error *err)
{
    AUTO_JSON cJSON *config = cJSON_CreateObject(), *exec = NULL, *options = cJSON_CreateObject();

    json_set(config, "Cmd", cJSON_Duplicate(command, true));
    json_set_string(config, "WorkingDir", "/");
    json_set_bool(config, "AttachStdin", with_input);
    json_set_bool(config, "AttachStdout", true);
    json_set_bool(config, "AttachStderr", true);
    int r =
        docker_container_call("POST", record->id, record->generation, "/exec", config, &exec, err);
    if (r < 0)
        return r;

    AUTO_FREE char *id = http_escape(json_get_string(exec, "Id") ?: "");
    AUTO_FREE char *start = xasprintf("/exec/%s/start", id);
    if ((r = engine_hijack(start, options, framed, err)) == 0 && path)
        *path = xasprintf("/exec/%s/json", id);
    return r;
}

int docker_container_exec(const struct record *record, const cJSON *command, struct stream **stream,
                          struct error *err)
{
    struct stream *framed;

    int r = docker_container_start_exec(record, command, true, NULL, &framed, err);
    if (r == 0)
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
