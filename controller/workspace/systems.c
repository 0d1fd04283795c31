#include "controller/workspace/systems.h"

#include "controller/base/background.h"
#include "controller/base/settings.h"
#include "controller/workspace/storage.h"
#include "lib/base/log.h"
#include "lib/base/units.h"
#include "lib/protocol/outer.h"

#include <time.h>

#define NAME_RANDOM_DIGITS 4
#define OLD_SHOWN_MAX 8
#define COPY_DELAY_MS 5000 /* so that it takes nothing from a start */

static struct {
    struct fiber_lock unpinning;
    unsigned pinnings;
    bool has_unused;
} pins;

static struct {
    bool is_due, is_under_way;
} copying;

static char *new_name(void)
{
    char when[sizeof("20260131-120000")], digits[NAME_RANDOM_DIGITS + 1];
    time_t now = time(NULL);

    strftime(when, sizeof(when), "%Y%m%d-%H%M%S", gmtime_r(&now, &(struct tm){0}));
    random_hex(digits, sizeof(digits));
    return xasprintf("%s-%s", when, digits);
}

void systems_name(struct record *record)
{
    if (!record->system && record->kind == KIND_WORKSPACE && record_has_outer(record))
        record->system = new_name();
}

/* An array of {name, image, since} and perhaps saved_image and image_only, the oldest first. */
static cJSON *read_old(const struct record *record)
{
    cJSON *old = NULL;

    if (record->old_systems)
        json_parse(slice_of(record->old_systems), &old, IGNORE_ERROR);
    return old ?: cJSON_CreateArray();
}

/* An empty list is stored too: it says that the folder has been made. */
static void write_old(struct record *record, const cJSON *old)
{
    AUTO_BUF struct buf text = {0};

    json_print(&text, old);
    record_set(&record->old_systems, buf_string(&text));
}

static void add_old(struct record *record, const char *name, const char *saved_image,
                    bool image_only)
{
    AUTO_JSON cJSON *old = read_old(record);
    cJSON *entry = json_append_object(old);

    json_set_string(entry, "name", name);
    json_set_string(entry, "image", record->image);
    json_set_int(entry, "since", wall_ms());
    if (saved_image)
        json_set_string(entry, "saved_image", saved_image);
    if (image_only)
        json_set_bool(entry, "image_only", true);
    write_old(record, old);
}

void systems_set_aside(struct record *record)
{
    AUTO_FREE char *name = TAKE_PTR(record->system);
    AUTO_FREE char *image_id = TAKE_PTR(record->image_id);
    bool image_is_saved = TAKE_VALUE(record->image_is_saved, false);

    if (name)
        add_old(record, name, image_is_saved ? image_id : NULL, false);
}

void systems_set_image_aside(struct record *record, const char *image_id)
{
    AUTO_FREE char *name = new_name();

    add_old(record, name, image_id, true);
}

int systems_prepare(struct record *record, const struct rpc_progress *progress, struct error *err)
{
    const struct backend *backend = backend_named(record->backend);

    if (record->kind != KIND_WORKSPACE)
        return 0;
    int r = backend->pin_image ? backend->pin_image(record, progress, err) : 0;
    if (r == 0 && record_has_outer(record) && !record_has_systems(record))
        r = storage_make(record, err);
    if (r == 0)
        systems_name(record);
    return r;
}

static void add_once(cJSON *ids, const char *id)
{
    if (id && !json_array_has(ids, id))
        json_append_string(ids, id);
}

/* An image on which no system lies, and which holds none, can be had again by its name. */
static void add_images_of(const struct record *record, bool only_of_systems, cJSON *ids)
{
    AUTO_JSON cJSON *old = read_old(record);
    const cJSON *entry;

    if (!only_of_systems || record->system || record->image_is_saved)
        add_once(ids, record->image_id);
    cJSON_ArrayForEach(entry, old)
        add_once(ids, json_get_string(entry, "saved_image"));
}

static int pass_images(int (*take)(const char *const *ids, struct error *err), bool only_of_systems,
                       struct error *err)
{
    AUTO_JSON cJSON *named = cJSON_CreateArray();
    const struct workspace *workspace;
    const cJSON *id;

    TAILQ_FOREACH(workspace, &workspaces, entry)
        if (!only_of_systems || !strchr(workspace->record.name, HIDDEN_MARK))
            add_images_of(&workspace->record, only_of_systems, named);

    AUTO_FREE const char **ids = xcalloc((size_t)cJSON_GetArraySize(named) + 1, sizeof(*ids));
    size_t count = 0;
    cJSON_ArrayForEach(id, named)
        ids[count++] = id->valuestring;
    return take ? take(ids, err) : 0;
}

static void copy_images(UNUSED void *unused)
{
    struct error err;

    while (copying.is_due && fiber_sleep(COPY_DELAY_MS) == 0) {
        copying.is_due = false;
        if (pass_images(backend_named(settings.backend)->copy_images, true, &err) < 0 &&
            fiber_status() == 0)
            log_line("`docker system prune --all` could delete a system: %s", err.message);
    }
    copying.is_under_way = false;
}

void systems_copy_images_soon(void)
{
    copying.is_due = true;
    if (backend_named(settings.backend)->copy_images && !TAKE_VALUE(copying.is_under_way, true))
        background_start(copy_images, NULL);
}

static void unpin_unused(void)
{
    struct error err;

    if (pass_images(backend_named(settings.backend)->unpin_images, false, &err) < 0)
        log_line("cannot let go of the images that no workspace has: %s", err.message);
    systems_copy_images_soon();
}

void systems_unpin_unused(void)
{
    pins.has_unused = true;
    if (fiber_lock(&pins.unpinning) < 0)
        return;
    if (!pins.pinnings && TAKE_VALUE(pins.has_unused, false))
        unpin_unused();
    fiber_unlock(&pins.unpinning);
}

int systems_begin_pinning(struct pinning *pinning, struct error *err)
{
    int r = fiber_lock(&pins.unpinning);

    if (r < 0)
        return error_sys(err, r, "the engine is busy removing images");
    pins.pinnings++;
    pinning->held = true;
    fiber_unlock(&pins.unpinning);
    return 0;
}

void systems_end_pinning(struct pinning *pinning)
{
    if (TAKE_VALUE(pinning->held, false) && --pins.pinnings == 0 && pins.has_unused)
        systems_unpin_unused();
}

static int erase_layer(struct workspace *workspace, const char *name, struct error *err)
{
    const struct backend *backend = workspace->backend;
    AUTO_RECORD struct record copy = record_copy(&workspace->record);

    if (!backend->erase_system || streq(name, copy.system))
        return 0;
    return backend->prepare(&copy, err) ?: backend->erase_system(&copy, name, err);
}

void systems_erase_trial(struct workspace *workspace)
{
    AUTO_RECORD struct record next = record_copy(&workspace->record);
    AUTO_FREE char *name = TAKE_PTR(next.trial_system);
    struct error err;

    if (name &&
        (erase_layer(workspace, name, &err) ?: workspace_update(workspace, &next, &err)) < 0)
        log_line("%s keeps the system of a failed recreation until it is pruned: %s", next.name,
                 err.message);
}

char *systems_find_old(const struct record *record, int64_t age_ms, int skip)
{
    AUTO_JSON cJSON *old = read_old(record);
    const cJSON *entry;

    cJSON_ArrayForEach(entry, old)
        if (wall_ms() - json_get_int(entry, "since", 0) >= age_ms && skip-- == 0)
            return xstrdup(json_get_string(entry, "name"));
    return NULL;
}

int systems_erase_old(struct workspace *workspace, const char *name, struct error *err)
{
    AUTO_RECORD struct record next = record_copy(&workspace->record);
    AUTO_JSON cJSON *old = read_old(&next);
    cJSON *entry;

    cJSON_ArrayForEach(entry, old)
        if (streq(json_get_string(entry, "name"), name))
            break;
    if (!entry)
        return 0;
    cJSON_Delete(cJSON_DetachItemViaPointer(old, entry));
    write_old(&next, old);
    return erase_layer(workspace, name, err) ?: workspace_update(workspace, &next, err);
}

void systems_describe_old(const struct record *record, cJSON *description)
{
    AUTO_JSON cJSON *old = read_old(record);
    int count = cJSON_GetArraySize(old);
    char when[UNITS_TEXT_SIZE];

    if (!count || !record_has_outer(record))
        return;
    cJSON *list = cJSON_AddArrayToObject(description, "oldSystems");
    for (int i = count - 1; i >= MAX(count - OLD_SHOWN_MAX, 0); i--) {
        const cJSON *entry = cJSON_GetArrayItem(old, i);
        cJSON *shown = json_append_object(list);

        if (!json_get(entry, "image_only"))
            json_set_format(shown, "path", OUTER_OLD_SYSTEMS "/%s",
                            json_get_string(entry, "name") ?: "");
        json_set_string(shown, "image", json_get_string(entry, "image"));
        if (json_get(entry, "saved_image"))
            json_set_string(shown, "savedImage", json_get_string(entry, "saved_image"));
        json_set_string(shown, "setAsideAt",
                        units_format_time(json_get_int(entry, "since", 0), when));
    }
}

static void add_sentence(struct buf *out, const char *sentence)
{
    buf_printf(out, "%s%s", out->len ? " " : "", sentence);
}

/* Its system was the container's own layer, which outlives that only as a new image. */
static bool has_lost_its_layer(const struct record *before, const struct record *after,
                               bool was_to_be_kept)
{
    bool had_layer = before->kind == KIND_WORKSPACE && before->profile != PROFILE_HARDENED &&
                     !(record_has_outer(before) && before->system);
    bool is_saved = !streq(before->image_id, after->image_id) ||
                    !streq(before->old_systems, after->old_systems);

    return had_layer && !(was_to_be_kept && is_saved);
}

char *systems_describe_change(const struct record *before, const struct record *after,
                              bool was_to_be_kept)
{
    bool is_kept = before->system && streq(before->system, after->system);
    AUTO_BUF struct buf out = {0};

    if (before->system && !is_kept && after->old_systems)
        buf_printf(&out,
                   "The old system is set aside until the owner prunes it: its files are "
                   "in " OUTER_OLD_SYSTEMS "/%s, read-only%s.",
                   before->system, record_has_outer(after) ? "" : ", with the workstation profile");
    else if (is_kept && record_has_outer(before) && !record_has_outer(after))
        add_sentence(&out, "Its system is kept but not in use, so what was installed is missing "
                           "until the profile is workstation again.");
    else if (is_kept && !record_has_outer(before) && record_has_outer(after))
        add_sentence(&out, "It has the system that it last had with this profile.");
    if (before->system && !is_kept && before->image_is_saved)
        buf_printf(&out,
                   " What it had before it moved behind the boundary is in the image %s, which is "
                   "kept as long.",
                   before->image_id);
    if (has_lost_its_layer(before, after, was_to_be_kept))
        add_sentence(&out, "What the old container had changed outside /workspace, the home folder "
                           "and Docker's data is gone.");
    return out.len ? xstrdup(buf_string(&out)) : NULL;
}
