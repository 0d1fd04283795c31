#include "controller/backend/docker/docker_copier.h"

#include "controller/backend/docker/docker_container.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/docker_storage.h"
#include "controller/backend/docker/engine.h"
#include "controller/backend/docker/engine_frames.h"
#include "lib/protocol/copier.h"

/* Its output is the workspace's data, which has no place in the engine's log. */
static const char base_config[] =
    "{\"Entrypoint\":[\"" COPIER_PROGRAM "\"],\"User\":\"0:0\",\"WorkingDir\":\"/\","
    "\"Healthcheck\":{\"Test\":[\"NONE\"]},\"OpenStdin\":true,\"StdinOnce\":true,"
    "\"HostConfig\":{\"NetworkMode\":\"none\",\"ReadonlyRootfs\":true,\"CapDrop\":[\"ALL\"],"
    "\"SecurityOpt\":[\"no-new-privileges\"],\"LogConfig\":{\"Type\":\"none\"}}}";

/* `host` has more members for its HostConfig, and may be NULL. */
static int create(const char *id, const char *image_id, const cJSON *host, struct error *err)
{
    AUTO_JSON cJSON *config = NULL;
    const cJSON *member;
    SCOPED_SHIELD(); /* or it could be made after it has been removed */

    int r = json_parse(slice_of(base_config), &config, err);
    if (r < 0)
        return r;
    json_set_string(config, "Image", image_id);
    cJSON_ArrayForEach(member, host)
        json_set(json_get(config, "HostConfig"), member->string, cJSON_Duplicate(member, true));
    return docker_container_create(id, 0, config, err);
}

static int describe_host(const struct record *from, const struct record *to, cJSON *host,
                         struct error *err)
{
    cJSON *mounts = cJSON_AddArrayToObject(host, "Mounts");
    const char *for_marks = from || to->system ? COPIER_CAPABILITY_FOR_MARKS : NULL;

    json_set(host, "CapAdd", json_strings((const char *[]){COPIER_CAPABILITIES, for_marks, NULL}));
    json_set_int(host, "Memory", COPIER_MEMORY);
    int r = from ? docker_storage_mount_whole(from, COPIER_FROM, true, mounts, err) : 0;
    return r < 0 || !to ? r : docker_storage_mount_whole(to, COPIER_TO, false, mounts, err);
}

int docker_copier_start(const char *id, const struct record *from, const struct record *to,
                        struct stream **stream, struct error *err)
{
    AUTO_FREE char *name = docker_container_name(id, 0);
    AUTO_FREE char *attach =
        xasprintf("/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1", name);
    AUTO_JSON cJSON *host = cJSON_CreateObject();
    AUTO_STREAM struct stream *framed = NULL;
    struct docker_image own;

    int r = docker_image_own(&own, err) ?: describe_host(from, to, host, err);
    r = r ?: create(id, own.id, host, err) ?: engine_hijack(attach, NULL, &framed, err);
    r = r ?: docker_container_call("POST", id, 0, "/start", NULL, NULL, err);
    if (r < 0 && strstr(err->message, COPIER_PROGRAM))
        return error_set(err, ENOPKG,
                         "Berth's image %s is from an older version, and cannot copy a workspace; "
                         "the owner must run `berth setup`, or build BERTH_IMAGE again",
                         own.name);
    if (r == 0)
        *stream = engine_unframe(TAKE_PTR(framed), ENGINE_ERRORS_LOGGED);
    return r;
}

/* A bare id is in no registry. */
static int find_image(const struct record *record, const struct rpc_progress *progress,
                      struct docker_image *image, struct error *err)
{
    if (record->image_id)
        return docker_image_inspect(record->image_id, image, err);
    int r =
        skip_prefix(record->image, "sha256:") ? docker_image_inspect(record->image, image, err) : 0;
    return r ?: docker_image_get(record->image, IMAGE_FOR_WORKSPACE, progress, image, err);
}

int docker_copier_identify_image(const struct record *record, const struct rpc_progress *progress,
                                 cJSON *ids, struct error *err)
{
    struct docker_image image;
    AUTO_JSON cJSON *details = NULL;
    const cJSON *digest;

    int r = find_image(record, progress, &image, err);
    if (r < 0)
        return r;

    AUTO_FREE char *path = xasprintf("/images/%s/json", image.id);
    if ((r = engine_call("GET", path, NULL, &details, err)) < 0)
        return r;
    json_append_string(ids, image.id);
    cJSON_ArrayForEach(digest, json_get(details, "RepoDigests"))
        if (json_as_string(digest) && !skip_prefix(json_as_string(digest), PIN_REPOSITORY "@"))
            json_append_string(ids, json_as_string(digest));
    return 0;
}

/* The container that is made of the image is never started. */
int docker_copier_export_root(const struct record *record, const char *id, struct stream **tar,
                              struct error *err)
{
    AUTO_FREE char *name = docker_container_name(id ?: record->id, id ? 0 : record->generation);
    AUTO_FREE char *path = xasprintf("/containers/%s/export", name);
    AUTO_RESPONSE struct http_response response = {0};

    int r = id ? create(id, record->image_id, NULL, err) : 0;
    if (r == 0 && (r = engine_open("GET", path, NULL, &response, err)) == 0)
        *tar = TAKE_PTR(response.body);
    return r;
}
