#include "controller/backend/docker/docker_volume.h"

#include "controller/backend/docker/docker_container.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/engine.h"
#include "controller/base/database.h"

#include <stdio.h>

#define LABEL_MARK "berth.mark"
#define MARK_DIGITS 16

int docker_volume_call(const char *method, const char *name, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/volumes/%s", name);

    return engine_call(method, path, NULL, NULL, err);
}

cJSON *docker_volume_mount(cJSON *mounts, const char *name, const char *target)
{
    cJSON *mount = docker_add_mount(mounts, "volume", name, target);

    json_set_bool(cJSON_AddObjectToObject(mount, "VolumeOptions"), "NoCopy", true);
    return mount;
}

struct shared_volume docker_volume_of_image(const char *prefix, const char *image_id)
{
    struct shared_volume volume = {0};

    snprintf(volume.name, sizeof(volume.name), "%s%s", prefix, docker_image_digits(image_id));
    return volume;
}

struct shared_volume docker_volume_of_parts(void)
{
    struct shared_volume volume = {0};

    snprintf(volume.name, sizeof(volume.name), "berth-parts-%s", database_instance());
    return volume;
}

static int make_marked(const char *name, cJSON **details, struct error *err)
{
    AUTO_JSON cJSON *request = cJSON_CreateObject();
    char mark[MARK_DIGITS + 1];

    random_hex(mark, sizeof(mark));
    json_set_string(request, "Name", name);
    json_set_string(cJSON_AddObjectToObject(request, "Labels"), LABEL_MARK, mark);
    return engine_call("POST", "/volumes/create", request, details, err);
}

int docker_volume_find_or_make(struct shared_volume *volume, struct error *err)
{
    AUTO_FREE char *path = xasprintf("/volumes/%s", volume->name);
    AUTO_JSON cJSON *details = NULL;

    int r = engine_call("GET", path, NULL, &details, err);
    if (r == -ENOENT)
        r = make_marked(volume->name, &details, err);
    if (r < 0)
        return r;

    /* One that the engine made by itself, for a container that named it, has only its date. */
    const char *mark = json_get_string(json_get(details, "Labels"), LABEL_MARK)
                           ?: json_get_string(details, "CreatedAt");
    snprintf(volume->mark, sizeof(volume->mark), "%s", mark ?: "");
    return 0;
}
