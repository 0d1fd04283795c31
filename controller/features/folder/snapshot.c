#include "controller/features/folder/snapshot.h"

#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/folder/name.h"

#include <stdio.h>

/* Half of what a list holds, since a scan has each file twice: as it was known, and as found. */
#define FILES_MAX (ITEMS_MAX / 2)
#define PATH_BYTES_MAX (ITEMS_TEXT_MAX / 2)
#define DEPTH_MAX 256
#define SHOWN_SIZE 80

void snapshot_free(struct snapshot *snapshot)
{
    items_free(&snapshot->files);
    items_free(&snapshot->left_out);
    items_free(&snapshot->repositories);
}

static int fail_malformed(struct error *err)
{
    return error_set(err, EPROTO, "the list of files is malformed");
}

static bool lies_too_deep(const char *path)
{
    unsigned depth = 0;

    for (; *path; path++)
        depth += *path == '/';
    return depth > DEPTH_MAX;
}

/* The folders that it shares with the previous file have been looked for already. */
static bool lies_below_a_file(const struct items *files, const char *path, const char *previous)
{
    AUTO_FREE char *folder = xstrdup(path);

    for (char *slash; (slash = strrchr(folder, '/'));) {
        if (strncmp(previous, path, (size_t)(slash - folder) + 1) == 0)
            break;
        *slash = '\0';
        if (items_find(files, folder)->version.type)
            return true;
    }
    return false;
}

static int add_file(struct items *files, const struct item *item, struct error *err)
{
    const char *previous = files->count ? files->at[files->count - 1].path : "";

    if (lies_too_deep(item->path)) {
        char start[SHOWN_SIZE];

        snprintf(start, sizeof(start), "%s", item->path);
        utf8_mask_controls(start, strlen(start), "");
        return error_set(err, ELOOP, "%s... lies more than %d folders deep; have git ignore it",
                         start, DEPTH_MAX);
    }
    if (!item->version.type || strcmp(previous, item->path) >= 0 || !name_is_below(item->path) ||
        name_is_in_git(item->path) || lies_below_a_file(files, item->path, previous))
        return fail_malformed(err);
    return items_add(
        files, &(struct item){ITEM_SEEN, item->version, .stamp = item->stamp, .path = item->path},
        err);
}

static int leave_out(const struct snapshot_source *source, struct snapshot *snapshot,
                     const struct item *item, struct error *err)
{
    struct item as_it_was = {.version = items_find(source->base, item->path)->version,
                             .path = item->path};

    int r = items_add(&snapshot->left_out, item, err);
    return r == 0 && as_it_was.version.type ? add_file(&snapshot->files, &as_it_was, err) : r;
}

int snapshot_read(const struct snapshot_source *source, struct snapshot *snapshot,
                  struct error *err)
{
    uint64_t room = source->bytes_max;
    char size[UNITS_TEXT_SIZE];
    size_t count = 0, path_bytes = 0;
    struct item item;
    int r;

    while ((r = wire_get(source->wire, &item, err)) > 0) {
        if (++count > FILES_MAX || (path_bytes += strlen(item.path)) > PATH_BYTES_MAX)
            return error_set(err, E2BIG,
                             "it has more than %d files, or %zu MiB of paths; have git ignore some",
                             FILES_MAX, PATH_BYTES_MAX / MIB);
        switch (item.kind) {
        case ITEM_FILE:
            if (item.size > room)
                return error_set(err, EFBIG,
                                 "the new and changed files are more than BERTH_MAX_TRANSFER (%s); "
                                 "have git ignore some, or raise that",
                                 units_format_size((int64_t)source->bytes_max, size));
            room -= item.size;
            item.old = (struct version){0};
            r = source->take(&item, source->context, err) ?: add_file(&snapshot->files, &item, err);
            break;
        case ITEM_SAME:
            item.version = items_find(source->seen, item.path)->version;
            r = add_file(&snapshot->files, &item, err);
            break;
        case ITEM_KEY:
        case ITEM_IGNORED:
        case ITEM_UNREADABLE:
        case ITEM_GIT_NAME:
            r = leave_out(source, snapshot, &item, err);
            break;
        case ITEM_IGNORED_TREE:
            r = items_add(&snapshot->left_out, &item, err);
            break;
        case ITEM_REPOSITORY:
            r = items_add(&snapshot->repositories, &item, err);
            break;
        default:
            r = fail_malformed(err);
        }
        if (r < 0)
            break;
    }
    return r;
}

int snapshot_compare(const struct items *old, const struct items *new, struct items *changes,
                     struct error *err)
{
    int r = 0;

    for (size_t i = 0, j = 0; r == 0 && (i < old->count || j < new->count);) {
        int order = i == old->count   ? 1
                    : j == new->count ? -1
                                      : strcmp(old->at[i].path, new->at[j].path);
        struct item change = {.path = order < 0 ? old->at[i].path : new->at[j].path};

        if (order <= 0)
            change.old = old->at[i++].version;
        if (order >= 0)
            change.version = new->at[j++].version;
        if (!version_equal(&change.old, &change.version))
            r = items_add(changes, &change, err);
    }
    return r;
}
