/* Decides what may be made of each entry of a hostile archive. destination.c makes it. */
#include "lib/archive/unpacker.h"

#include "lib/archive/destination.h"
#include "lib/base/fs.h"
#include "lib/base/units.h"

#include <archive.h>
#include <archive_entry.h>
#include <libgen.h>

/* Libarchive keeps in memory whatever a header lists, so a header's length must be bounded. */
#define HEADER_BYTES_MAX ((int64_t)(2 * MIB))
#define HOLE_SIZE_MIN (32 * KIB)
#define DISK_BLOCK ((int64_t)4096) /* what a name, or the smallest write, can take */

struct unpacker {
    const struct transfer_target *target;
    struct transfer_report *report;
    struct archive *tar;
    struct destination destination;
    char *item; /* its name in the destination's root, or NULL if it is merged into that */
    int64_t bytes, entries;
    struct error lack_of_room;

    struct thread_pipe *pipe;
    bool holds_block, ended;
    int64_t allowance; /* how much more may be read before the next entry is due */
};

/* A name in the archive, as the steps from the destination's root. */
struct route {
    char text[PATH_MAX];
    char *steps[TRANSFER_DEPTH_MAX + 1];
    size_t count;
    size_t inner; /* how many of them are inside the item */
};

static la_ssize_t read_in(struct archive *tar, void *context, const void **data)
{
    struct unpacker *u = context;
    struct slice block = SLICE_NONE;

    if (TAKE_VALUE(u->holds_block, false))
        thread_pipe_return(u->pipe);
    if (!u->ended && (u->allowance < 0 || thread_pipe_take(u->pipe, &block) < 0)) {
        archive_set_error(tar, EPROTO, u->allowance < 0 ? "a header is too long" : "it stopped");
        return -1;
    }
    u->ended = !block.len;
    u->holds_block = !u->ended;
    u->allowance -= (int64_t)block.len;
    *data = block.data;
    return (la_ssize_t)block.len;
}

static int fail_tar(const struct unpacker *u, struct error *err)
{
    return error_set(err, EPROTO, "the archive is damaged: %s",
                     archive_error_string(u->tar) ?: "it ends too soon");
}

/* As tar does, this takes an absolute name as a relative one. Returns why not, or NULL. */
static const char *plan_route(const struct unpacker *u, const char *name, struct route *route)
{
    char *rest;

    route->count = route->inner = 0;
    if (!name || !slice_copy(slice_of(name), route->text, sizeof(route->text)))
        return "its name is unreadable or too long";
    if (u->item)
        route->steps[route->count++] = u->item;
    for (char *step = strtok_r(route->text, "/", &rest); step; step = strtok_r(NULL, "/", &rest)) {
        if (streq(step, ".."))
            return "its name has \"..\" in it";
        if (streq(step, "."))
            continue;
        if (++route->inner == TRANSFER_DEPTH_MAX)
            return "it is nested too deeply";
        route->steps[route->count++] = step;
    }
    return NULL;
}

/*
 * A link may go up through real folders and then down. It may not go up after going down, since
 * what it went down into could be another link.
 */
static bool leads_inwards(const char *target, size_t folders_above)
{
    struct slice rest = slice_of(target), step;
    bool descended = false;

    while (slice_split(&rest, '/', &step)) {
        if (!slice_is(step, ".."))
            descended |= step.len && !slice_is(step, ".");
        else if (descended || folders_above-- == 0)
            return false;
    }
    return target[0] != '/';
}

static bool is_zeros(struct slice bytes)
{
    return !bytes.data[0] && memcmp(bytes.data, bytes.data + 1, bytes.len - 1) == 0;
}

static int take_room(struct unpacker *u, int64_t bytes)
{
    const typeof(u->target->room) *room = &u->target->room;

    return room->take && room->take(room->context, bytes, &u->lack_of_room) < 0 ? -ENOSPC : 0;
}

/* Fails with -EPROTO if the archive does, and otherwise with the file system's errno. */
static int copy_content(struct unpacker *u, int fd, int64_t size)
{
    int64_t position = 0;
    const void *data;
    la_int64_t offset;
    size_t len;
    int status;

    while ((status = archive_read_data_block(u->tar, &data, &len, &offset)) == ARCHIVE_OK) {
        if (offset < 0 || offset > size || len > (uint64_t)(size - offset))
            return -EPROTO;
        if (len >= HOLE_SIZE_MIN && is_zeros(SLICE(data, len)))
            continue;
        if (offset != position && lseek(fd, offset, SEEK_SET) < 0)
            return -errno;
        int r = take_room(u, (int64_t)len + DISK_BLOCK) ?: fd_write_all(fd, SLICE(data, len));
        if (r < 0)
            return r;
        position = offset + (int64_t)len;
    }
    if (status != ARCHIVE_EOF)
        return -EPROTO;
    return position < size && ftruncate(fd, size) < 0 ? -errno : 0;
}

static int make_file(struct unpacker *u, struct archive_entry *entry, const char *name)
{
    CLEANUP(destination_file_release) struct destination_file file = {.fd = -1};
    int64_t size = archive_entry_size(entry);

    int r = destination_create(&u->destination, name, archive_entry_perm(entry), &file)
                ?: copy_content(u, file.fd, size);
    return r ?: destination_finish(&file, size, archive_entry_mtime(entry));
}

/* Returns why the entry may not be made, or NULL. */
static const char *screen(const struct unpacker *u, struct archive_entry *entry,
                          const struct route *route, struct route *linked)
{
    const char *symlink = archive_entry_symlink(entry), *hardlink = archive_entry_hardlink(entry);
    mode_t type = archive_entry_filetype(entry);

    if (!route->inner && (hardlink || (type != AE_IFDIR && (type != AE_IFREG || !u->item))))
        return "it is not a folder";
    if (hardlink && (u->target->on_conflict >= TRANSFER_NUMBER || plan_route(u, hardlink, linked) ||
                     !linked->inner))
        return "it is a hard link to something outside";
    if (hardlink || type == AE_IFREG || type == AE_IFDIR)
        return NULL;
    if (type != AE_IFLNK || !symlink)
        return "it is a device, FIFO or socket";
    if (!u->target->all_links && !leads_inwards(symlink, route->inner - 1))
        return "it is a link that leads outside";
    return NULL;
}

static int make(struct unpacker *u, struct archive_entry *entry, const struct route *route,
                const struct route *linked)
{
    bool hardlink = archive_entry_hardlink(entry);
    mode_t type = archive_entry_filetype(entry);

    if (type == AE_IFDIR && !hardlink)
        return destination_enter(&u->destination, route->steps, route->count,
                                 archive_entry_perm(entry), archive_entry_mtime(entry));

    const char *name = route->steps[route->count - 1];
    int r = destination_enter(&u->destination, route->steps, route->count - 1, ACCESSPERMS, 0);
    if (r < 0)
        return r;
    if (hardlink)
        return destination_hardlink(&u->destination, name, linked->steps, linked->count);
    if (type == AE_IFLNK)
        return destination_symlink(&u->destination, name, archive_entry_symlink(entry));
    return make_file(u, entry, name);
}

static int check_limits(struct unpacker *u, int64_t size, struct error *err)
{
    int64_t limit = u->target->max_bytes;
    char text[UNITS_TEXT_SIZE];

    if (size < 0 || size > (limit ?: INT64_MAX / 2) - u->bytes)
        return error_set(err, EFBIG, "there is more than BERTH_MAX_TRANSFER (%s) allows",
                         units_format_size(limit, text));
    u->entries++;
    if (limit && MAX(u->entries, u->destination.folders_made) > TRANSFER_ENTRIES_MAX)
        return error_set(err, E2BIG, "there are over %d files", TRANSFER_ENTRIES_MAX);
    u->bytes += size;
    u->allowance += size;
    return 0;
}

/* These concern one name, where a full or read-only disk would fail all that follow. */
static const char *obstacle(int r)
{
    if (r == -ENOTDIR || r == -ELOOP)
        return "a file or link is where its folder should be";
    if (r == -EISDIR)
        return "a folder has its name";
    if (r == -ESTALE)
        return "it is a hard link to a file that was kept";
    if (r == -ENAMETOOLONG || r == -EINVAL || r == -EILSEQ || r == -ENOENT)
        return strerror(-r);
    return NULL;
}

static int fail_to_write(struct unpacker *u, int r, struct error *err)
{
    if (*u->lack_of_room.message)
        return error_set(err, r, "there is no room for the copy: %s", u->lack_of_room.message);
    return error_sys(err, r, "cannot write %s", buf_string(&u->destination.path));
}

static int unpack_entry(struct unpacker *u, struct archive_entry *entry, struct error *err)
{
    const char *name = archive_entry_pathname(entry);
    struct route route, linked;

    linked.count = 0;
    int r = check_limits(u, archive_entry_size(entry), err);
    if (r < 0)
        return r;
    const char *refusal = plan_route(u, name, &route);
    bool is_item = !refusal && !route.inner;
    refusal = refusal ?: screen(u, entry, &route, &linked);

    /* A file must fit in full, since not every file system has holes. */
    if (!refusal)
        r = take_room(u, archive_entry_size(entry) + (int64_t)route.count * DISK_BLOCK)
                ?: make(u, entry, &route, &linked);
    if (r < 0 && !u->destination.lost_folder)
        refusal = obstacle(r);

    if (r == -EPROTO)
        return fail_tar(u, err);
    if (refusal && is_item)
        return error_set(err, EINVAL, "cannot copy it to %s: %s", u->target->path, refusal);
    if (!refusal && r < 0)
        return fail_to_write(u, r, err);
    if (refusal)
        transfer_report_skip(u->report, slice_of(name), refusal);
    return archive_read_data_skip(u->tar) < ARCHIVE_WARN ? fail_tar(u, err) : 0;
}

/* The path is the caller's own, so links in it are followed. */
static int open_destination(struct unpacker *u, struct error *err)
{
    const struct transfer_target *target = u->target;
    AUTO_FREE char *path = realpath(target->path, NULL) ?: xstrdup(target->path);
    const char *root = path;
    struct stat st;

    if (!target->name || slice_ends_with(slice_of(target->path), "/") ||
        (stat(path, &st) == 0 && S_ISDIR(st.st_mode))) {
        u->item = xstrdup(target->name);
    } else {
        u->item = transfer_item_name(path);
        root = u->item ? dirname(path) : path;
    }
    int r = fs_mkdirs(root, ACCESSPERMS, err);
    if (r < 0)
        return r;
    r = destination_open(&u->destination, root);
    return r < 0 ? error_sys(err, r, "cannot open %s", root) : 0;
}

static int unpack(struct unpacker *u, struct error *err)
{
    struct archive_entry *entry;
    const void *padding;
    int status, r = 0;

    if (!u->tar)
        return error_sys(err, ENOMEM, "cannot unpack");
    if (archive_read_support_format_tar(u->tar) < 0 ||
        archive_read_open(u->tar, u, NULL, read_in, NULL) < 0)
        return fail_tar(u, err);

    while (r == 0 && (status = archive_read_next_header(u->tar, &entry)) != ARCHIVE_EOF) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail_tar(u, err);
        u->allowance = HEADER_BYTES_MAX;
        r = (u->destination.depth ? 0 : open_destination(u, err)) ?: unpack_entry(u, entry, err);
        u->allowance = HEADER_BYTES_MAX;
    }
    while (r == 0 && !u->ended)
        if (read_in(u->tar, u, &padding) < 0)
            r = fail_tar(u, err);
    if (r < 0 || u->pipe->cut_short || !u->destination.depth)
        return r;
    r = destination_enter(&u->destination, NULL, 0, 0, 0);
    return r < 0 ? fail_to_write(u, r, err) : 0;
}

int unpacker_run(const struct transfer_target *target, struct thread_pipe *pipe,
                 struct transfer_report *report, struct error *err)
{
    struct unpacker u = {.target = target,
                         .report = report,
                         .tar = archive_read_new(),
                         .destination = {.on_conflict = target->on_conflict, .report = report},
                         .pipe = pipe,
                         .allowance = HEADER_BYTES_MAX};

    int r = unpack(&u, err);
    archive_read_free(u.tar);
    destination_close(&u.destination);
    free(u.item);
    return r;
}
