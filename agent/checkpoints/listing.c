#include "agent/checkpoints/sending.h"

#include "agent/checkpoints/mappings.h"
#include "agent/checkpoints/watches.h"
#include "lib/base/tree.h"

#include <fcntl.h>

#define NAMES_MAX (64 * MIB) /* of one folder */

/* Two writes this close may get the same time. Some file systems keep only whole seconds. */
#define TICK_MS 20
#define COARSE_TICK_MS 2000

struct listing {
    struct sending *sending;
    struct buf path;
    bool is_root; /* the user, who can read everything */
    size_t entries;
};

size_t sending_tree_size;

bool sending_must_stop(int error)
{
    return error == -EMFILE || error == -ENFILE || error == -ENOMEM;
}

int sending_describe(const struct sending *sending, int folder, const char *name,
                     struct file_entry *entry)
{
    int64_t allocated;

    int r = cursor_describe(&sending->cursor, folder, name, entry, &allocated);
    if (r < 0 || !S_ISREG(entry->mode))
        return r;

    int64_t changed_ms = entry->ctime / NANOSECONDS_PER_MS;
    if (changed_ms > wall_ms() - (changed_ms % 1000 ? TICK_MS : COARSE_TICK_MS) ||
        mappings_include(entry->inode))
        entry->flags |= ENTRY_UNSURE;
    if (!entry->unsaved && MIN(entry->size, allocated) > sending->max_file_bytes)
        entry->unsaved = UNSAVED_TOO_LARGE;
    return 0;
}

static int send_entry(struct listing *listing, struct file_entry *entry)
{
    listing->entries++;
    entry->path = buf_slice(&listing->path);
    frame_put_entry(&listing->sending->link.out, FRAME_ENTRY, entry);
    return frame_flush_if_full(&listing->sending->link);
}

static int read_names(DIR *folder, struct buf *names)
{
    int r = 0;

    for (const char *name; r == 0 && (name = tree_next_name(folder));)
        r = buf_add_string(names, slice_of(name)) ?: fiber_share();
    return r ?: -errno;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static int visit(struct listing *listing, int folder, const char *name, size_t depth, bool watch,
                 int64_t flags);

static int visit_all(struct listing *listing, int folder, struct buf *names, size_t depth,
                     bool watch)
{
    AUTO_FREE char **sorted = buf_to_vector(names);
    size_t count = 0, len = listing->path.len;
    int r = 0;

    buf_free(names);
    while (sorted[count])
        count++;
    qsort(sorted, count, sizeof(*sorted), compare_names);

    /* A folder that changes while it is read may give a name twice. */
    for (size_t i = 0; i < count && r == 0; i++) {
        if (streq(sorted[i], sorted[i + 1]))
            continue;
        checkpoint_path_append(&listing->path, slice_of(sorted[i]));
        r = visit(listing, folder, sorted[i], depth + 1, watch, 0);
        buf_truncate(&listing->path, len);
    }
    return r;
}

/* The watch comes first, so that whatever the reading misses raises an event. */
static int open_folder(struct listing *listing, int parent, const char *name, bool *watch,
                       struct buf *names)
{
    AUTO(closedir) DIR *folder = tree_open(parent, name);

    if (!folder || (!listing->is_root && faccessat(dirfd(folder), ".", X_OK, AT_EACCESS) < 0))
        return error_code(errno);
    *watch = *watch && watches_add(dirfd(folder), buf_slice(&listing->path));

    int r = read_names(folder, names);
    if (r < 0)
        return r;
    int fd = fcntl(dirfd(folder), F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

static int visit_folder(struct listing *listing, int parent, const char *name,
                        struct file_entry *entry, size_t depth, bool watch)
{
    AUTO_BUF struct buf names = BUF_LIMITED(NAMES_MAX);
    AUTO_CLOSE int folder = open_folder(listing, parent, name, &watch, &names);

    if (folder == -ENOENT || folder == -ENOTDIR || folder == -ELOOP)
        return 0; /* an event will tell what is there now */
    if (folder < 0 && (!entry || sending_must_stop(folder) || fiber_status() < 0))
        return folder;
    if (folder < 0)
        entry->unsaved = folder == -ENOBUFS ? UNSAVED_TOO_LARGE : UNSAVED_UNREADABLE;

    int r = entry ? send_entry(listing, entry) : 0;
    return r < 0 || folder < 0 ? r : visit_all(listing, folder, &names, depth, watch);
}

static int visit_link(struct listing *listing, int folder, const char *name,
                      struct file_entry *entry)
{
    AUTO_FREE char *target = xmalloc(PATH_MAX);
    ssize_t len = readlinkat(folder, name, target, PATH_MAX - 1);

    if (len <= 0)
        return 0;
    entry->target = SLICE(target, (size_t)len);
    return send_entry(listing, entry);
}

static int visit(struct listing *listing, int folder, const char *name, size_t depth, bool watch,
                 int64_t flags)
{
    struct file_entry entry;

    int r = sending_describe(listing->sending, folder, name, &entry);
    if (r == -ENOENT || sending_must_stop(r))
        return r == -ENOENT ? 0 : r;
    if (r < 0)
        entry = (struct file_entry){.mode = S_IFREG, .unsaved = UNSAVED_UNREADABLE};

    if (S_ISLNK(entry.mode))
        return visit_link(listing, folder, name, &entry);
    if (S_ISDIR(entry.mode) && !entry.unsaved && depth == CHECKPOINT_DEPTH_MAX)
        entry.unsaved = UNSAVED_TOO_DEEP;
    if (S_ISDIR(entry.mode) && !entry.unsaved)
        return visit_folder(listing, folder, name, &entry, depth, watch);
    if (S_ISREG(entry.mode) && !entry.unsaved && entry.size && !listing->is_root &&
        faccessat(folder, name, R_OK, AT_EACCESS) < 0 && errno == EACCES)
        entry.unsaved = UNSAVED_UNREADABLE;
    entry.flags |= flags;
    return send_entry(listing, &entry);
}

static int list_scope(struct listing *listing, struct slice path, bool written)
{
    struct cursor *cursor = &listing->sending->cursor;
    int folder = !cursor->depth ? -ENOENT
                 : path.len     ? cursor_enter(cursor, path)
                                : cursor->levels->fd;

    /* Of what lies in a mount or an unreadable folder, nothing is said: not that it has gone. */
    if (folder < 0 && folder != -ENOENT && folder != -ENOTDIR)
        return sending_must_stop(folder) ? folder : 0;

    frame_put(&listing->sending->link.out, FRAME_SCOPE, path);
    buf_clear(&listing->path);
    buf_append(&listing->path, path);
    if (folder < 0)
        return frame_flush_if_full(&listing->sending->link);
    if (path.len)
        return visit(listing, folder, cursor->name, cursor->depth, true,
                     written ? ENTRY_WRITTEN : 0);

    int r = visit_folder(listing, folder, ".", NULL, 0, true);
    sending_tree_size = listing->entries;
    return r;
}

int sending_list(struct sending *sending, const struct suspects *suspects)
{
    struct listing listing = {sending, .is_root = geteuid() == 0};
    struct slice rest = buf_slice(&suspects->records), path;
    bool written;
    int r = 0;

    /* A workspace that is not there is empty, and nothing will tell when it has been made. */
    if (!sending->cursor.depth)
        suspects_add(&watches_suspects, SLICE_NONE, false);
    mappings_take(&sending->link.out);
    while (r == 0 && suspects_next(&rest, &path, &written))
        r = list_scope(&listing, path, written);
    buf_free(&listing.path);
    if (r < 0)
        return r;
    watches_end_listing(suspects);
    frame_put(&sending->link.out, FRAME_END, SLICE_NONE);
    return frame_flush(&sending->link);
}
