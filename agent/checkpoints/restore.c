#include "agent/checkpoints/restore.h"

#include "agent/checkpoints/cursor.h"
#include "agent/checkpoints/unsynced.h"
#include "agent/settings.h"
#include "lib/base/fs.h"
#include "lib/base/temporary.h"
#include "lib/base/tree.h"

#include <fcntl.h>
#include <stdio.h>

#define NAMED_MAX 20
#define NAMED_PATH_MAX 512
#define NANOSECONDS 1000000000
#define COMPARE_SIZE (64 * KIB)
#define EMOVED ESTALE /* it is not as expected */

struct restore {
    struct frame_link link;
    struct cursor cursor;
    struct unsynced unsynced;

    /* Of the entry in hand. */
    struct file_entry expected; /* its mode is 0 if nothing should be there */
    struct file_entry file;     /* one whose content is arriving */
    struct buf path, linked;
    int folder, fd, error;
    bool ends_with_hole;
    struct temporary temporary;

    int64_t restored, removed, failed;
    cJSON *failures;
};

static const char *explain(int error)
{
    switch (error) {
    case -EMOVED:
        return "it has changed since it was saved, or is a socket or a device";
    case -ENOTEMPTY:
        return "it holds files that stay";
    case -ENOTDIR:
        return "a file or a link is in the place of its folder";
    case -EXDEV:
        return "it is in another mount";
    default:
        return strerror(-error);
    }
}

/* Ends the entry in hand. */
static void conclude(struct restore *restore, struct slice path, int64_t mode, int result,
                     int64_t *tally)
{
    if (result == 0 && !S_ISDIR(mode))
        ++*tally;
    if (result < 0 && ++restore->failed <= NAMED_MAX)
        JSON_SET(json_append_object(restore->failures),
                 {"path", checkpoint_path_json(slice_head(path, NAMED_PATH_MAX), S_ISDIR(mode))},
                 {"why", json_string(explain(result))});
    restore->expected = (struct file_entry){0};
    buf_clear(&restore->linked);
}

/* Removing one name of a file changes the ctime that its other names show. */
static bool is_as_expected(const struct file_entry *found, const struct file_entry *expected)
{
    return (found->mode & S_IFMT) == (expected->mode & S_IFMT) && found->size == expected->size &&
           found->mtime == expected->mtime && found->inode == expected->inode &&
           (found->ctime == expected->ctime || expected->links > 1);
}

/* Returns 1 if the expected entry is there, and 0 if nothing is. */
static int check_place(struct restore *restore, int folder)
{
    struct file_entry found;

    int r = cursor_describe(&restore->cursor, folder, restore->cursor.name, &found, NULL);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return found.unsaved ? -EXDEV : is_as_expected(&found, &restore->expected) ? 1 : -EMOVED;
}

static int clear_place(struct restore *restore, int folder)
{
    int r = restore->expected.mode ? check_place(restore, folder) : 0;
    int flags = S_ISDIR(restore->expected.mode) ? AT_REMOVEDIR : 0;

    return r <= 0 ? r : unlinkat(folder, restore->cursor.name, flags) < 0 ? -errno : 0;
}

/* What cannot be given back to its owner stays ours, and so must not be set-user-id. */
static int set_attributes(int fd, const struct file_entry *entry)
{
    bool is_owned = fchownat(fd, "", (uid_t)entry->uid, (gid_t)entry->gid, AT_EMPTY_PATH) == 0;
    mode_t mode = (mode_t)entry->mode & (is_owned ? ALLPERMS : ACCESSPERMS | S_ISVTX);

    return S_ISLNK(entry->mode) ? 0 : cursor_set_mode(fd, mode);
}

static void times_of(const struct file_entry *entry, struct timespec times[2])
{
    int64_t below = (entry->mtime % NANOSECONDS + NANOSECONDS) % NANOSECONDS;

    times[0] = (struct timespec){.tv_nsec = UTIME_OMIT};
    times[1] = (struct timespec){entry->mtime / NANOSECONDS - (entry->mtime < 0 && below), below};
}

static int set_attributes_of(int folder, const char *name, const struct file_entry *entry)
{
    AUTO_CLOSE int fd = openat(folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);

    return fd < 0 ? -errno : set_attributes(fd, entry);
}

static int adjust(struct restore *restore, int folder, const struct file_entry *entry)
{
    int r = check_place(restore, folder);

    return r <= 0 ? r ?: -EMOVED : set_attributes_of(folder, restore->cursor.name, entry);
}

/* A folder, a symbolic link or a FIFO. */
static int put_special(struct restore *restore, int folder, const struct file_entry *entry)
{
    AUTO_FREE char *target = slice_to_string(entry->target);
    const char *name = restore->cursor.name;

    int r = clear_place(restore, folder);
    if (r < 0)
        return r;
    r = S_ISDIR(entry->mode)   ? mkdirat(folder, name, S_IRWXU)
        : S_ISLNK(entry->mode) ? symlinkat(target, folder, name)
                               : mkfifoat(folder, name, S_IRUSR);
    if (r < 0)
        return errno == EEXIST ? -EMOVED : -errno;

    struct timespec times[2];
    times_of(entry, times);
    if (S_ISLNK(entry->mode))
        utimensat(folder, name, times, AT_SYMLINK_NOFOLLOW);
    return set_attributes_of(folder, name, entry);
}

static int open_temporary(struct restore *restore)
{
    AUTO_BUF struct buf where = {0};
    struct slice name;

    int fd = openat(restore->folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
        return fd < 0 ? -errno : fd;

    buf_puts(&where, settings.workspace_dir);
    for (struct slice rest = buf_slice(&restore->cursor.path); slice_split(&rest, '\0', &name);)
        buf_printf(&where, "/%.*s", (int)name.len, name.data);
    temporary_begin(&restore->temporary, buf_string(&where));
    fd = openat(restore->folder, restore->temporary.name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC,
                S_IRUSR | S_IWUSR);
    return fd < 0 ? -errno : fd;
}

static void drop_temporary(struct restore *restore)
{
    fd_close(&restore->fd);
    if (*restore->temporary.name) {
        unlinkat(restore->folder, restore->temporary.name, 0);
        temporary_end(&restore->temporary);
        restore->temporary = (struct temporary){0};
    }
    restore->file = (struct file_entry){0};
}

static void begin_file(struct restore *restore, int folder, const struct file_entry *entry)
{
    buf_clear(&restore->path);
    buf_append(&restore->path, entry->path);
    restore->file = *entry;
    restore->folder = folder;
    restore->fd = folder < 0 ? folder : open_temporary(restore);
    restore->error = MIN(restore->fd, 0);
}

static bool has_same_bytes(int a, int b, int64_t size)
{
    AUTO_FREE char *left = xmalloc(COMPARE_SIZE), *right = xmalloc(COMPARE_SIZE);

    for (int64_t at = 0; at < size; at += (int64_t)COMPARE_SIZE) {
        ssize_t len = pread(a, left, COMPARE_SIZE, at);

        if (len <= 0 || pread(b, right, COMPARE_SIZE, at) != len ||
            memcmp(left, right, (size_t)len) != 0 || fiber_share() < 0)
            return false;
    }
    return true;
}

/* The file that this one was a hard link to, if that is again just like it; or -1. */
static int open_twin(const struct restore *restore)
{
    AUTO_CURSOR struct cursor cursor = {0};
    const struct file_entry *file = &restore->file;
    struct file_entry twin;

    int folder = cursor_open(&cursor, false) ?: cursor_enter(&cursor, buf_slice(&restore->linked));
    AUTO_CLOSE int fd =
        folder < 0 ? -1
                   : openat(folder, cursor.name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || cursor_describe(&cursor, fd, "", &twin, NULL) < 0 || twin.unsaved ||
        twin.mode != file->mode || twin.uid != file->uid || twin.gid != file->gid ||
        twin.size != file->size || !has_same_bytes(fd, restore->fd, file->size))
        return -1;
    return TAKE_FD(fd);
}

/* A kill between the removal and the link leaves the name free, and the next attempt fills it. */
static int finish_file(struct restore *restore)
{
    const char *name = restore->cursor.name;
    struct timespec times[2];

    if (restore->ends_with_hole && ftruncate(restore->fd, restore->file.size) < 0)
        return -errno;

    /* One that replaces other content has the present time, or make would not notice it. */
    times_of(&restore->file, times);
    if (!restore->expected.mode && futimens(restore->fd, times) < 0)
        return -errno;
    int r = set_attributes(restore->fd, &restore->file);
    AUTO_CLOSE int twin = r == 0 && restore->linked.len ? open_twin(restore) : -1;

    r = r ?: clear_place(restore, restore->folder);
    if (r < 0 || (twin >= 0 && temporary_link(twin, restore->folder, name) == 0))
        return r;
    r = *restore->temporary.name
            ? tree_rename_if_free(restore->folder, restore->temporary.name, restore->folder, name)
            : temporary_link(restore->fd, restore->folder, name);
    return r == -EEXIST ? -EMOVED : r;
}

/* Returns 1 if the frame belongs to the file, 0 if the file has been given up, or -EPROTO. */
static int continue_file(struct restore *restore, const struct frame *frame)
{
    int64_t length;

    if (frame->type == FRAME_PIECE) {
        restore->error = restore->error ?: fd_write_all(restore->fd, frame->payload);
        restore->ends_with_hole = false;
        return 1;
    }
    if (frame->type == FRAME_HOLE) {
        if (!frame_as_number(frame, &length))
            return -EPROTO;
        restore->error = restore->error ?: lseek(restore->fd, length, SEEK_CUR) < 0 ? -errno : 0;
        restore->ends_with_hole = true;
        return 1;
    }

    bool is_whole = frame->type == FRAME_WHOLE;
    if (is_whole)
        restore->error = restore->error ?: finish_file(restore);
    if (is_whole && !restore->error)
        unsynced_add_file(&restore->unsynced, restore->fd);
    conclude(restore, buf_slice(&restore->path), S_IFREG, is_whole ? restore->error : 0,
             is_whole ? &restore->restored : &(int64_t){0});
    drop_temporary(restore);
    return is_whole;
}

/* Lends the folder in which `path` is about to change. */
static int enter(struct restore *restore, struct slice path)
{
    int folder = cursor_enter(&restore->cursor, path);

    if (folder >= 0)
        unsynced_add_folder(&restore->unsynced, folder);
    return folder;
}

static void remove_entry(struct restore *restore, struct slice path)
{
    int folder = enter(restore, path);

    conclude(restore, path, restore->expected.mode,
             folder < 0 ? folder : clear_place(restore, folder), &restore->removed);
}

static int put_entry(struct restore *restore, const struct frame *frame)
{
    struct file_entry entry;

    if (!frame_as_entry(frame, &entry))
        return -EPROTO;

    int folder = enter(restore, entry.path);
    if (frame->type == FRAME_PUT && S_ISREG(entry.mode))
        begin_file(restore, folder, &entry);
    else
        conclude(restore, entry.path, entry.mode,
                 folder < 0
                     ? folder
                     : (frame->type == FRAME_PUT ? put_special : adjust)(restore, folder, &entry),
                 &restore->restored);
    return 0;
}

static int obey(struct restore *restore, const struct frame *frame)
{
    int r = restore->file.mode ? continue_file(restore, frame) : 0;

    if (r != 0)
        return MIN(r, 0);
    switch (frame->type) {
    case FRAME_EXPECT:
        return frame_as_entry(frame, &restore->expected) ? 0 : -EPROTO;
    case FRAME_LINKED:
        return buf_append(&restore->linked, frame->payload);
    case FRAME_REMOVE:
        remove_entry(restore, frame->payload);
        return 0;
    case FRAME_PUT:
    case FRAME_ADJUST:
        return put_entry(restore, frame);
    default:
        return frame->type == FRAME_END ? 0 : -EPROTO;
    }
}

static int send_outcome(struct restore *restore)
{
    AUTO_JSON cJSON *outcome =
        JSON_OF({"restored", json_int(restore->restored)}, {"removed", json_int(restore->removed)},
                {"failed", json_int(restore->failed)}, {"failures", TAKE_PTR(restore->failures)});
    AUTO_BUF struct buf text = {0};

    json_print(&text, outcome);
    frame_put(&restore->link.out, FRAME_OUTCOME, buf_slice(&text));
    frame_put(&restore->link.out, FRAME_END, SLICE_NONE);
    return frame_flush(&restore->link);
}

int restore_serve(struct stream *stream)
{
    struct restore restore = {.link.stream = stream, .fd = -1, .failures = cJSON_CreateArray()};
    struct frame frame = {0};
    int r = 0;

    cursor_open(&restore.cursor, true); /* without it, each entry fails and is named */
    while (r == 0 && frame.type != FRAME_END)
        r = frame_read(&restore.link, &frame) ?: obey(&restore, &frame);
    drop_temporary(&restore);
    cursor_close(&restore.cursor);
    if (r == 0) {
        conclude(&restore, slice_of("."), S_IFDIR, unsynced_flush(&restore.unsynced), NULL);
        r = send_outcome(&restore);
    }

    unsynced_release(&restore.unsynced);
    frame_link_release(&restore.link);
    buf_free(&restore.path);
    buf_free(&restore.linked);
    cJSON_Delete(restore.failures);
    return r;
}
