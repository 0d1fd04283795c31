/* An MCP server that the gateway runs from an image, as a container on the host's engine. */
#include "controller/backend/docker/docker_container.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/docker_proxy.h"
#include "controller/backend/docker/engine.h"
#include "controller/backend/docker/engine_frames.h"
#include "controller/base/settings.h"

static int create(const struct image_server *server, const char *image_id, struct error *err)
{
    AUTO_JSON cJSON *config = cJSON_CreateObject();
    cJSON *host = cJSON_AddObjectToObject(config, "HostConfig");
    SCOPED_SHIELD(); /* or it could be made after it has been removed */

    json_set_string(config, "Image", image_id);
    json_set(config, "Env", cJSON_Duplicate(server->env, true));
    docker_proxy_add(json_get(config, "Env"), PROXY_FOR_SERVER);
    if (server->args->child)
        json_set(config, "Cmd", cJSON_Duplicate(server->args, true));
    json_set_bool(config, "OpenStdin", true);
    json_set_bool(config, "StdinOnce", true);
    json_set_int(host, "Memory", settings.memory);
    json_set_int(host, "PidsLimit", settings.pids);
    json_append_string(cJSON_AddArrayToObject(host, "SecurityOpt"), "no-new-privileges");
    /* Its output is the workspace's data, which has no place in the engine's log. */
    json_set_string(cJSON_AddObjectToObject(host, "LogConfig"), "Type", "none");
    return docker_container_create(server->id, 0, config, err);
}

int docker_server_start(const struct image_server *server, struct stream **stream,
                        struct error *err)
{
    AUTO_FREE char *name = docker_container_name(server->id, 0);
    AUTO_FREE char *attach =
        xasprintf("/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1", name);
    AUTO_STREAM struct stream *framed = NULL;
    struct docker_image image;

    int r = docker_image_get(server->image, IMAGE_FOR_OWNER, NULL, &image, err)
                ?: create(server, image.id, err);
    if (r == 0)
        r = engine_hijack(attach, NULL, &framed, err)
                ?: docker_container_call("POST", server->id, 0, "/start", NULL, NULL, err);
    if (r == 0)
        *stream = engine_unframe(TAKE_PTR(framed), ENGINE_ERRORS_LOGGED);
    return r;
}
