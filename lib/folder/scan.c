#include "lib/base/fs.h"
#include "lib/base/secret_file.h"
#include "lib/base/temporary.h"
#include "lib/folder/listing.h"
#include "lib/folder/name.h"

#include <fcntl.h>

/* A file that is younger could change again and keep its time, on the coarsest file system. */
#define SETTLED_SECONDS 2

struct scan {
    const struct side *side;
    struct wire wire;
    int root;
    int folder; /* the one that holds the latest file, or a negative errno */
    char *folder_path;
    struct buf start; /* of the latest file */
};

static void scan_free(struct scan *scan)
{
    wire_free(&scan->wire);
    fd_close(&scan->root);
    fd_close(&scan->folder);
    free(scan->folder_path);
    buf_free(&scan->start);
}

enum file_type side_type_of(const struct stat *st)
{
    if (S_ISREG(st->st_mode))
        return st->st_mode & S_IXUSR ? FILE_EXECUTABLE : FILE_PLAIN;
    return S_ISLNK(st->st_mode) ? FILE_LINK : FILE_ABSENT;
}

uint64_t side_stamp_of(const struct stat *st)
{
    const int64_t facts[] = {(int64_t)st->st_ino, st->st_size,         st->st_mode,
                             st->st_mtim.tv_sec,  st->st_mtim.tv_nsec, st->st_ctim.tv_sec,
                             st->st_ctim.tv_nsec};
    struct sha256_ctx state;
    uint64_t stamp;

    if (st->st_mtim.tv_sec >= wall_ms() / 1000 - SETTLED_SECONDS)
        return 0;
    sha256_init(&state);
    sha256_update(&state, sizeof(facts), (const uint8_t *)facts);
    sha256_digest(&state, sizeof(stamp), (uint8_t *)&stamp);
    return stamp;
}

static int open_below(int root, struct slice path)
{
    AUTO_CLOSE int at = fcntl(root, F_DUPFD_CLOEXEC, 0);
    struct slice part;

    while (at >= 0 && slice_split(&path, '/', &part)) {
        AUTO_CLOSE int parent = at;
        AUTO_FREE char *name = slice_to_string(part);

        at = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return at < 0 ? -errno : TAKE_FD(at);
}

static int look_at(struct scan *scan, const char *path, const char *name, struct stat *st)
{
    struct slice folder = SLICE(path, (size_t)(name - path));

    if (!scan->folder_path || !slice_is(folder, scan->folder_path)) {
        free(scan->folder_path);
        fd_close(&scan->folder);
        scan->folder_path = slice_to_string(folder);
        scan->folder = open_below(scan->root, folder);
    }
    if (scan->folder < 0)
        return scan->folder;
    return fstatat(scan->folder, name, st, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

/* Fills scan->start with up to `size` bytes. */
static int read_start(struct scan *scan, int fd, size_t size)
{
    buf_clear(&scan->start);
    while (scan->start.len < size) {
        size_t room = size - scan->start.len;
        ssize_t n = read(fd, buf_reserve(&scan->start, room), room);

        if (n <= 0)
            return n < 0 ? -errno : 0;
        buf_commit(&scan->start, (size_t)n);
    }
    return 0;
}

static int send_link(struct scan *scan, const char *name, struct item *item, struct error *err)
{
    char target[PATH_MAX];
    ssize_t len = readlinkat(scan->folder, name, target, sizeof(target));

    item->kind = len < 0 ? ITEM_UNREADABLE : ITEM_FILE;
    item->size = (uint64_t)MAX(len, 0);
    return wire_put(&scan->wire, item, err)
               ?: wire_put_bytes(&scan->wire, SLICE(target, item->size), err);
}

static bool is_key(const struct scan *scan, const char *path)
{
    AUTO_FREE char *whole = xasprintf("%s/%s", scan->side->root, path);

    return secret_file_matches(whole, buf_slice(&scan->start));
}

/* The bytes that are looked at for a key are the very ones that are sent. */
static int send_file(struct scan *scan, const char *name, struct item *item, bool may_be_key,
                     struct error *err)
{
    AUTO_CLOSE int fd = openat(scan->folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat st;

    item->kind = ITEM_UNREADABLE;
    if (fd >= 0 && fstat(fd, &st) == 0 && S_ISREG(st.st_mode) &&
        read_start(scan, fd, MIN((size_t)st.st_size, SECRET_FILE_READ_MAX)) == 0)
        item->kind = may_be_key && is_key(scan, item->path) ? ITEM_KEY : ITEM_FILE;
    if (item->kind != ITEM_FILE)
        return wire_put(&scan->wire, item, err);

    item->size = scan->start.len < SECRET_FILE_READ_MAX ? scan->start.len : (uint64_t)st.st_size;
    int r = wire_put(&scan->wire, item, err);
    for (uint64_t left = item->size; r == 0 && left;) {
        r = wire_put_bytes(&scan->wire, buf_slice(&scan->start), err);
        left -= scan->start.len;
        if (r == 0 && left && (read_start(scan, fd, MIN(left, MIB)) < 0 || !scan->start.len))
            return -ESTALE;
    }
    return r;
}

static bool is_berths_own(const char *name)
{
    return streq(name, SIDE_BASE_FILE) ||
           (skip_prefix(name, ".berth-") && strlen(name) == TEMPORARY_NAME_SIZE - 1);
}

/* Git refuses a link of that name too, since it would be read as the list of submodules. */
static bool is_gits(const char *path, const char *name, enum file_type type)
{
    return name_is_in_git(path) || (type == FILE_LINK && strcasecmp(name, ".gitmodules") == 0);
}

static int send_path(struct scan *scan, const struct item *claim, uint64_t known_stamp,
                     struct error *err)
{
    const char *slash = strrchr(claim->path, '/'), *name = slash ? slash + 1 : claim->path;
    bool may_be_key = scan->side->is_owners && claim->kind == ITEM_LISTED_UNTRACKED;
    struct item item = {ITEM_UNREADABLE, .path = claim->path};
    struct stat st = {0};

    int r = look_at(scan, claim->path, name, &st);
    if (r == -ENOENT || r == -ENOTDIR || r == -ELOOP || S_ISDIR(st.st_mode) || is_berths_own(name))
        return 0;
    if (r < 0 || !(item.version.type = (uint8_t)side_type_of(&st)) || strlen(item.path) >= PATH_MAX)
        return wire_put(&scan->wire, &item, err);

    /* A file that git stops tracking has to be looked at again. */
    item.stamp = side_stamp_of(&st);
    item.stamp ^= item.stamp && may_be_key;
    if (is_gits(item.path, name, item.version.type))
        item.kind = ITEM_GIT_NAME;
    else if (claim->kind == ITEM_SHARED && scan->side->is_owners)
        item.kind = ITEM_IGNORED;
    else if (claim->kind == ITEM_LISTED_DECRYPTED && item.version.type != FILE_LINK)
        item.kind = ITEM_KEY;
    else if (item.stamp && item.stamp == known_stamp)
        item.kind = ITEM_SAME;
    else if (item.version.type == FILE_LINK)
        return send_link(scan, name, &item, err);
    else
        return send_file(scan, name, &item, may_be_key, err);
    return wire_put(&scan->wire, &item, err);
}

static int send_all(struct scan *scan, struct error *err)
{
    AUTO_ITEMS struct items paths = {0};

    int r = wire_get_all(&scan->wire, &paths, err);
    if (r < 0)
        return r;
    scan->root = open(scan->side->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (scan->root < 0)
        return error_errno(err, "cannot open %s", scan->side->root);
    r = listing_make(scan->side, &paths, &scan->wire, err);
    items_sort(&paths);

    for (size_t first = 0, last; r == 0 && first < paths.count; first = last + 1) {
        const struct item *claim = &paths.at[first];

        for (last = first; last + 1 < paths.count && streq(paths.at[last + 1].path, claim->path);)
            last++;
        if (claim->kind != ITEM_SEEN && name_is_below(claim->path))
            r = send_path(scan, claim, paths.at[last].stamp, err);
    }
    return r;
}

void side_serve_scan(const struct side *side, struct stream *stream)
{
    CLEANUP(scan_free) struct scan scan = {side, {.stream = stream}, .root = -1, .folder = -1};
    struct error err;

    /* In the middle of a file that has shrunk, a message would be taken for its content. */
    int r = send_all(&scan, &err);
    if (r != -ESTALE)
        wire_end(&scan.wire, r, &err);
    stream_finish(stream);
}
