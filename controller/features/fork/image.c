#include "controller/features/fork/image.h"

#include "controller/backend/backend.h"
#include "controller/base/settings.h"
#include "controller/workspace/limits.h"

#define GO_ON_WITHOUT "`--fresh-system` loads its files onto a fresh system"

/* One engine calls "debian@sha256:…" what another calls "docker.io/library/debian@sha256:…". */
static const char *digest_of(const cJSON *id)
{
    const char *at = strchr(id->valuestring, '@');

    return at ? at + 1 : id->valuestring;
}

static bool have_one_in_common(const cJSON *ids, const cJSON *others)
{
    const cJSON *id, *other;

    cJSON_ArrayForEach(id, ids)
        cJSON_ArrayForEach(other, others)
            if (streq(digest_of(id), digest_of(other)))
                return true;
    return false;
}

/* Sets *id to what `name` means here, and returns whether the archive's system fits that. */
static int look_up(const struct record *record, const char *name, const struct image_search *search,
                   char **id, struct error *err)
{
    AUTO_RECORD struct record wanted = record_copy(record);
    AUTO_JSON cJSON *ids = cJSON_CreateArray();

    record_set(&wanted.image, name);
    record_set(&wanted.image_id, NULL);
    int r =
        limits_check_image(name, err)
            ?: backend_named(record->backend)->identify_image(&wanted, search->progress, ids, err);
    if (r < 0)
        return r;
    record_set(id, json_as_string(ids->child));
    return have_one_in_common(ids, search->manifest->image_ids);
}

/* A name may have gone to a newer image. Nothing is pulled that the archive has brought. */
static bool find_by_id(struct record *record, const struct image_search *search)
{
    AUTO_FREE char *found = NULL;
    const cJSON *id;

    cJSON_ArrayForEach(id, search->manifest->image_ids) {
        if ((search->manifest->has_image && strchr(id->valuestring, '@')) ||
            look_up(record, id->valuestring, search, &found, IGNORE_ERROR) <= 0)
            continue;
        record_set(&record->image_id, found);
        return true;
    }
    return false;
}

static int fall_back(struct record *record, const struct image_search *search, struct error *err)
{
    cJSON_AddItemToArray(search->notes,
                         json_format("The image %s cannot be had here, so it starts from %s, and "
                                     "has that image's variables.",
                                     record->image, settings.image));
    record_set(&record->image, settings.image);
    record->image_pinned = false;
    return MIN(look_up(record, record->image, search, &record->image_id, err), 0);
}

static int refuse_without_image(const struct record *record, const struct manifest *manifest,
                                struct error *err)
{
    return error_set(
        err, ENOPKG,
        "its system fits only the image that it was made on (%s, %s), which is neither "
        "here nor in the archive. Load or pull that image, or save it again with its "
        "image; or " GO_ON_WITHOUT ", and sets this one aside to be read",
        record->image, json_as_string(manifest->image_ids->child) ?: "with no id");
}

int image_choose(struct record *record, const struct image_search *search, struct error *err)
{
    const struct manifest *manifest = search->manifest;

    record_set(&record->image, manifest->image_is_default ? settings.image : manifest->image);
    record->image_pinned = !streq(record->image, settings.image);
    int r = search->is_fresh ? 0 : limits_check_image(record->image, err);
    if (r < 0)
        return error_set(err, r, "its image is %s, and %s; " GO_ON_WITHOUT, record->image,
                         err->message);

    int fits = look_up(record, record->image, search, &record->image_id, err);
    if (fits > 0 || (!search->is_fresh && find_by_id(record, search)))
        return false;
    if (fits < 0 && (!record->image_pinned || fiber_status() < 0))
        return fits;
    if (search->is_fresh)
        return fits < 0 ? fall_back(record, search, err) : false;
    if (!record->system)
        return fits < 0 ? error_set(err, fits, "%s; or " GO_ON_WITHOUT, err->message) : false;
    if (!manifest->has_image)
        return refuse_without_image(record, manifest, err);

    json_append_string(search->notes,
                       "This machine lacks the image that its system was made on, so "
                       "it has the archive's copy, as part of that system.");
    return (fits < 0 ? fall_back(record, search, err) : 0) ?: true;
}
