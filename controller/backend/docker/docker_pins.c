#include "controller/backend/docker/docker_pins.h"

#include "controller/backend/docker/docker_copies.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/docker_volume.h"
#include "controller/backend/docker/engine.h"
#include "controller/base/database.h"
#include "controller/base/settings.h"

/* Failing a copy, a pull may bring the same image back. With no system on it, any by that name will
 * do. */
static int find_again(const struct record *record, const struct rpc_progress *progress,
                      struct docker_image *image, struct error *err)
{
    int r = docker_copies_load(record->image_id, progress, err);
    if (r != -ENOENT)
        return r ?: docker_image_inspect(record->image_id, image, err);

    r = docker_image_get(record->image, IMAGE_FOR_WORKSPACE, progress, image, err);
    if (!record->system || r == -EHOSTDOWN || (r == 0 && streq(image->id, record->image_id)))
        return r;
    return error_set(err, ENOPKG,
                     "its system fits only the image that it was made on (%s, %.12s), and the "
                     "engine has lost that, as by `docker system prune --all`, with no copy kept. "
                     "Its files are safe. "
                     "The owner can load that image again; or workspace_recreate_runtime gives a "
                     "fresh system, and sets this one aside to be read",
                     record->image, docker_image_digits(record->image_id));
}

static int tag(const struct docker_image *image, struct error *err)
{
    AUTO_FREE char *name =
        xasprintf(PIN_REPOSITORY ":%s-%s", database_instance(), docker_image_digits(image->id));

    return docker_image_tag(image->id, name, err);
}

int docker_pins_add(struct record *record, const struct rpc_progress *progress, struct error *err)
{
    struct docker_image image;

    int r = record->image_id
                ? docker_image_inspect(record->image_id, &image, err)
                : docker_image_get(record->image, IMAGE_FOR_WORKSPACE, progress, &image, err);
    if (r == -ENOENT && record->image_id)
        r = find_again(record, progress, &image, err);
    if (r == 0 && !image.pinned_here)
        r = tag(&image, err);
    if (r < 0)
        return r;
    record->image_is_saved &= streq(record->image_id, image.id);
    record_set(&record->image_id, image.id);
    return 0;
}

static int remove_volume(const char *name, struct error *err)
{
    int r = docker_volume_call("DELETE", name, err);

    return r == -ENOENT || r == -EEXIST ? 0 : r; /* a container has it */
}

/* The engine deletes an image with its last tag, unless a container has it. */
static int untag(const char *name, struct error *err)
{
    AUTO_FREE char *ours = xasprintf(PIN_REPOSITORY ":%s-", database_instance());
    AUTO_FREE char *path = xasprintf("/images/%s", name);

    int r = skip_prefix(name, ours) ? engine_call("DELETE", path, NULL, NULL, err) : 0;
    return r == -ENOENT || r == -EEXIST ? 0 : r;
}

static int unpin(const cJSON *entry, const char *usual_id, struct error *err)
{
    struct docker_image image = docker_image_read(entry);
    const cJSON *name;

    if (!image.pinned_here)
        return 0;
    int r = image.pinned_elsewhere || streq(image.id, usual_id)
                ? 0
                : remove_volume(docker_volume_of_image(VOLUME_OWNERS, image.id).name, err);
    cJSON_ArrayForEach(name, json_get(entry, "RepoTags"))
        r = r ?: untag(json_as_string(name) ?: "", err);
    return r;
}

static bool is_among(const char *const *ids, const char *id)
{
    while (*ids && !streq(*ids, id))
        ids++;
    return *ids;
}

static bool has_lost_its_image(const char *volume, const cJSON *images)
{
    const char *digits = skip_prefix(volume, VOLUME_OWNERS) ?: skip_prefix(volume, VOLUME_BUNDLE);
    const cJSON *image;

    if (!digits || !*digits || digits[strspn(digits, "0123456789abcdef")])
        return false;
    cJSON_ArrayForEach(image, images)
        if (skip_prefix(docker_image_digits(json_get_string(image, "Id") ?: ""), digits))
            return false;
    return true;
}

/* The volumes are listed first, so that none is taken for stray whose image has only just come. */
int docker_pins_keep_only(const char *const *ids, struct error *err)
{
    AUTO_JSON cJSON *volumes = NULL, *images = NULL;
    struct docker_image usual = {0};
    const cJSON *each;

    docker_image_inspect(settings.image, &usual, err);
    int r = engine_call("GET", "/volumes", NULL, &volumes, err)
                ?: engine_call("GET", "/images/json", NULL, &images, err);
    cJSON_ArrayForEach(each, images)
        if (r == 0 && !is_among(ids, json_get_string(each, "Id")))
            r = unpin(each, usual.id, err);
    cJSON_ArrayForEach(each, json_get(volumes, "Volumes"))
        if (r == 0 && has_lost_its_image(json_get_string(each, "Name") ?: "", images))
            r = remove_volume(json_get_string(each, "Name"), err);
    return r;
}
