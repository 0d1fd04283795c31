#include "lib/base/temporary.h"
#include "lib/base/tree.h"
#include "lib/folder/name.h"
#include "lib/folder/side.h"

#include <fcntl.h>
#include <stdio.h>

#define BESIDE_TRIES 100
#define BACKDATED_SECONDS 5 /* old enough for a stamp, which any later write then changes */
#define FOLDER_FLAGS (O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define NEW_FILE_FLAGS (O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC)

struct writer {
    const struct side *side;
    struct wire wire;
    int root;

    /* The folder of the latest change: as it was asked for, and where it is. Both end with "/". */
    int folder;
    char *asked;
    struct buf reached;

    uint64_t unread; /* of the latest change's content */
    int broken;      /* the stream's failure, as against one file's */
    char chunk[ITEM_CHUNK];
};

static void leave_folder(struct writer *writer)
{
    fd_close(&writer->folder);
    free(TAKE_PTR(writer->asked));
    buf_clear(&writer->reached);
}

static void writer_free(struct writer *writer)
{
    leave_folder(writer);
    buf_free(&writer->reached);
    fd_close(&writer->root);
    wire_free(&writer->wire);
    free(writer);
}
DEFINE_AUTO(struct writer *, writer_free)

static bool has_or_gets(int folder, const char *name, const char *newcomer)
{
    return strcasecmp(name, newcomer) == 0 ||
           faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Git takes any folder with these for a repository, and would obey a "config" in it. */
static int check_no_repository(const struct writer *writer, int folder, const char *name,
                               struct error *err)
{
    AUTO_FREE char *newcomer = writer->side->is_owners ? name_fold(name) : NULL;

    if (newcomer && has_or_gets(folder, "HEAD", newcomer) &&
        (has_or_gets(folder, "commondir", newcomer) ||
         (has_or_gets(folder, "objects", newcomer) && has_or_gets(folder, "refs", newcomer))))
        return error_set(err, EPERM, "git would take its folder for a repository");
    return 0;
}

/* The name itself at first; then NAME~workspace, NAME~workspace-2 and so on. */
static char *name_for_try(const struct writer *writer, struct slice name, unsigned try)
{
    const char *source = writer->side->is_owners ? "workspace" : "folder";

    if (try == 0)
        return slice_to_string(name);
    name = slice_head(name, NAME_MAX - sizeof("~workspace-100"));
    return try == 1 ? xasprintf("%.*s~%s", (int)name.len, name.data, source)
                    : xasprintf("%.*s~%s-%u", (int)name.len, name.data, source, try);
}

/* With `make`, a file or link that is in the way stays, and the folder is made beside it. */
static int step_down(struct writer *writer, struct slice part, bool make, struct error *err)
{
    AUTO_CLOSE int parent = TAKE_FD(writer->folder);

    for (unsigned try = 0; try <= BESIDE_TRIES; try++) {
        AUTO_FREE char *name = name_for_try(writer, part, try);

        int r = check_no_repository(writer, parent, name, err);
        if (r < 0)
            return r;
        writer->folder = openat(parent, name, FOLDER_FLAGS);
        if (writer->folder < 0 && errno == ENOENT && make &&
            (mkdirat(parent, name, 0777) == 0 || errno == EEXIST))
            writer->folder = openat(parent, name, FOLDER_FLAGS);
        if (writer->folder >= 0)
            return buf_printf(&writer->reached, "%s/", name);
        if (!make || errno != ENOTDIR)
            break;
    }
    return error_errno(err, "cannot open its folder");
}

static int enter_folder(struct writer *writer, struct slice path, bool make, struct error *err)
{
    struct slice part;
    int r = 0;

    if (writer->asked && slice_is(path, writer->asked))
        return 0;
    leave_folder(writer);
    writer->folder = fcntl(writer->root, F_DUPFD_CLOEXEC, 0);
    for (struct slice rest = path; r == 0 && slice_split(&rest, '/', &part);)
        r = step_down(writer, part, make, err);
    if (r == 0)
        writer->asked = slice_to_string(path);
    return r;
}

static int read_chunk(struct writer *writer, struct slice *chunk, struct error *err)
{
    *chunk = SLICE(writer->chunk, MIN(writer->unread, sizeof(writer->chunk)));
    writer->unread -= chunk->len;
    return writer->broken = wire_get_bytes(&writer->wire, writer->chunk, chunk->len, err);
}

static int make_link(struct writer *writer, const struct item *change, const char *name,
                     struct sha256_ctx *id, struct error *err)
{
    struct slice chunk;
    char target[PATH_MAX];

    int r = read_chunk(writer, &chunk, err);
    if (r < 0)
        return r;
    if (!slice_copy(chunk, target, sizeof(target)))
        return error_set(err, EINVAL, "no link can have such a target");
    if (writer->side->is_owners && !name_link_stays_inside(change->path, target))
        return error_set(err, EPERM, "it is a link that leads out of the folder, or into .git");
    sha256_update(id, chunk.len, (const uint8_t *)chunk.data);
    return symlinkat(target, writer->folder, name) < 0 ? error_errno(err, "cannot make it") : 0;
}

/* Fails with -EEXIST before it has read anything, and leaves nothing after any failure. */
static int make_file(struct writer *writer, const struct item *change, const char *name,
                     struct sha256_ctx *id, struct error *err)
{
    struct timespec then = {.tv_sec = wall_ms() / 1000 - BACKDATED_SECONDS};
    mode_t mode = change->version.type == FILE_EXECUTABLE ? 0777 : 0666;
    AUTO_CLOSE int fd = openat(writer->folder, name, NEW_FILE_FLAGS, mode);
    struct slice chunk;
    int r = 0;

    if (fd < 0)
        return error_errno(err, "cannot make it");
    while (r == 0 && writer->unread && (r = read_chunk(writer, &chunk, err)) == 0) {
        if (id)
            sha256_update(id, chunk.len, (const uint8_t *)chunk.data);
        if ((r = fd_write_all(fd, chunk)) < 0)
            r = error_sys(err, r, "cannot write it");
    }
    if (r == 0 && writer->side->is_first_copy)
        futimens(fd, (const struct timespec[]){then, then});
    if (r == 0 && writer->side->is_owners && change->old.type && fdatasync(fd) < 0)
        r = error_errno(err, "cannot write it");
    if (r < 0)
        unlinkat(writer->folder, name, 0);
    return r;
}

static bool hash_content(struct writer *writer, const char *name, const struct stat *st,
                         struct sha256_ctx *id)
{
    bool is_link = S_ISLNK(st->st_mode);
    AUTO_CLOSE int fd =
        is_link ? -1 : openat(writer->folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t n;

    do {
        n = is_link ? readlinkat(writer->folder, name, writer->chunk, sizeof(writer->chunk))
                    : read(fd, writer->chunk, sizeof(writer->chunk));
        sha256_update(id, (size_t)MAX(n, 0), (const uint8_t *)writer->chunk);
    } while (!is_link && n > 0 && fiber_share() == 0);
    return is_link ? n > 0 : n == 0;
}

/* What has that name at this moment. False for a folder, or a file that changes as it is read. */
static bool identify(struct writer *writer, const char *name, struct version *found,
                     struct stat *st)
{
    struct sha256_ctx id;
    struct stat after;

    *found = (struct version){0};
    if (fstatat(writer->folder, name, st, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    found->type = (uint8_t)side_type_of(st);
    version_begin_id(&id, (uint64_t)st->st_size);
    if (!found->type || !hash_content(writer, name, st, &id))
        return false;
    sha256_digest(&id, sizeof(found->id), found->id);
    return fstatat(writer->folder, name, &after, AT_SYMLINK_NOFOLLOW) == 0 &&
           after.st_ino == st->st_ino && after.st_size == st->st_size &&
           memcmp(&after.st_ctim, &st->st_ctim, sizeof(after.st_ctim)) == 0;
}

static bool is_version(struct writer *writer, const char *name, const struct version *version)
{
    struct version found;
    struct stat st;

    return identify(writer, name, &found, &st) && version_equal(&found, version);
}

/* A file that was private stays so. Only root can keep another's ownership. */
static int inherit_mode(int folder, const char *name, enum file_type type, const struct stat *old)
{
    mode_t mode = old->st_mode & 0777;

    if (type == FILE_LINK || !S_ISREG(old->st_mode))
        return 0;
    if (type != side_type_of(old))
        mode = type == FILE_EXECUTABLE ? mode | (mode & 0444) >> 2 : mode & 0666;
    if (fchownat(folder, name, old->st_uid, old->st_gid, AT_SYMLINK_NOFOLLOW) < 0)
        mode &= 0707;
    return fchmodat(folder, name, mode, 0) < 0 ? -errno : 0;
}

/* If yet another file has taken its name meanwhile, it goes beside that. */
static void put_back(struct writer *writer, const char *aside, const char *name)
{
    for (unsigned try = 0; try <= BESIDE_TRIES; try++) {
        AUTO_FREE char *choice = name_for_try(writer, slice_of(name), try);

        if (tree_rename_if_free(writer->folder, aside, writer->folder, choice) != -EEXIST)
            break;
    }
}

/*
 * Deletes the version `old`, and gives its name to `successor` if there is one. Someone may save
 * the file at any moment, so it is judged only once it is out of their reach. -EEXIST if they have.
 */
static int displace(struct writer *writer, const char *name, const struct version *old,
                    const char *successor)
{
    AUTO_FREE char *path =
        xasprintf("%s/%s%s", writer->side->root, buf_string(&writer->reached), name);
    CLEANUP(temporary_end) struct temporary aside = {0};
    int folder = writer->folder;

    temporary_begin_aside(&aside, path);
    if (renameat(folder, name, folder, aside.name) < 0)
        return -errno;
    int r = is_version(writer, aside.name, old) ? 0 : -EEXIST;
    if (r == 0 && successor)
        r = tree_rename_if_free(folder, successor, folder, name);
    if (r == 0 && unlinkat(folder, aside.name, 0) < 0)
        r = -errno;
    if (r < 0)
        put_back(writer, aside.name, name);
    return r;
}

/* The same with no moment at which the name is missing, where the file system can do that. */
static int replace(struct writer *writer, const char *name, const struct version *old,
                   const char *successor)
{
    int folder = writer->folder;

    if (renameat2(folder, successor, folder, name, RENAME_EXCHANGE) < 0)
        return displace(writer, name, old, successor);
    if (is_version(writer, successor, old))
        return 0;
    renameat2(folder, successor, folder, name, RENAME_EXCHANGE);
    return -EEXIST;
}

/* Returns -EEXIST unless the name has `old` or the newcomer's like. */
static int take_name(struct writer *writer, const char *temporary, const char *name,
                     const struct version *old, const struct version *new)
{
    struct version found;
    struct stat st;

    if (!identify(writer, name, &found, &st))
        return -EEXIST;
    if (version_equal(&found, new))
        return 0;
    if (!version_equal(&found, old))
        return -EEXIST;
    if (!old->type)
        return tree_rename_if_free(writer->folder, temporary, writer->folder, name);
    int r = inherit_mode(writer->folder, temporary, new->type, &st)
                ?: replace(writer, name, old, temporary);
    return r == -ENOENT ? -EEXIST : r;
}

static int put(struct writer *writer, const struct item *change, const char *name, char **landed,
               struct error *err)
{
    AUTO_FREE char *folder = xasprintf("%s/%s", writer->side->root, buf_string(&writer->reached));
    struct version new = {.type = change->version.type};
    struct temporary temporary = {0};
    struct sha256_ctx id;

    version_begin_id(&id, change->size);
    temporary_begin(&temporary, folder);
    int r =
        (new.type == FILE_LINK ? make_link : make_file)(writer, change, temporary.name, &id, err);
    sha256_digest(&id, sizeof(new.id), new.id);

    for (unsigned try = change->kind == ITEM_BESIDE; r == 0 && !*landed; try++) {
        AUTO_FREE char *choice = name_for_try(writer, slice_of(name), try);

        r = take_name(writer, temporary.name, choice, try ? &(struct version){0} : &change->old,
                      &new);
        if (r == 0)
            *landed = xasprintf("%s%s", buf_string(&writer->reached), choice);
        else
            r = r == -EEXIST && try < BESIDE_TRIES ? 0
                                                   : error_sys(err, r, "cannot put it in place");
    }
    unlinkat(writer->folder, temporary.name, 0);
    temporary_end(&temporary);
    return r;
}

/* As git does. */
static void remove_empty_folders(struct writer *writer, const char *path)
{
    AUTO_FREE char *folder = xstrdup(path);

    for (char *end; (end = strrchr(folder, '/'));) {
        *end = '\0';
        const char *slash = strrchr(folder, '/'), *name = slash ? slash + 1 : folder;

        if (enter_folder(writer, SLICE(folder, (size_t)(name - folder)), false, IGNORE_ERROR) < 0 ||
            unlinkat(writer->folder, name, AT_REMOVEDIR) < 0)
            break;
    }
}

static int delete_file(struct writer *writer, const struct item *change, const char *name,
                       struct item *outcome, struct error *err)
{
    struct version found;
    struct stat st;

    int r = identify(writer, name, &found, &st) ? 0 : -EEXIST;
    if (r == 0 && found.type)
        r = version_equal(&found, &change->old) ? displace(writer, name, &found, NULL) : -EEXIST;
    if (r == -EEXIST)
        outcome->kind = ITEM_KEPT;
    else if (r < 0 && r != -ENOENT)
        return error_sys(err, r, "cannot delete it");
    else
        remove_empty_folders(writer, change->path);
    return 0;
}

static int apply(struct writer *writer, const struct item *change, struct item *outcome,
                 char **landed, struct error *err)
{
    const char *slash = strrchr(change->path, '/'), *name = slash ? slash + 1 : change->path;
    bool deletes = change->kind == ITEM_DELETE;
    struct stat st;

    if (!name_is_below(change->path) || name_is_in_git(change->path))
        return error_set(err, EPERM, "it lies outside the folder, or in .git");
    int r = enter_folder(writer, SLICE(change->path, (size_t)(name - change->path)), !deletes, err)
                ?: check_no_repository(writer, writer->folder, name, err);
    if (deletes)
        return r == -ENOENT || r == -ENOTDIR ? 0 : r ?: delete_file(writer, change, name, outcome, err);
    if (r < 0)
        return r;

    if (writer->side->is_first_copy && change->version.type != FILE_LINK &&
        (r = make_file(writer, change, name, NULL, err)) != -EEXIST) {
        if (r == 0 && fstatat(writer->folder, name, &st, AT_SYMLINK_NOFOLLOW) == 0)
            outcome->stamp = side_stamp_of(&st);
        return r;
    }
    if ((r = put(writer, change, name, landed, err)) == 0 && !streq(*landed, change->path))
        *outcome = (struct item){ITEM_PUT_BESIDE, .path = *landed};
    return r;
}

/* One file's failure is its outcome, and the others go on. */
static int take_change(struct writer *writer, const struct item *change, struct buf *outcomes,
                       struct error *err)
{
    struct item outcome = {.kind = ITEM_DONE};
    AUTO_FREE char *landed = NULL;
    struct slice passed_over;

    writer->unread = change->size;
    if (apply(writer, change, &outcome, &landed, err) < 0)
        outcome = (struct item){ITEM_REFUSED, .path = err->message};
    item_encode(outcomes, &outcome);
    while (writer->unread && !writer->broken)
        read_chunk(writer, &passed_over, err);
    return writer->broken;
}

void side_serve_write(const struct side *side, struct stream *stream)
{
    AUTO(writer_free) struct writer *writer = NEW(struct writer);
    AUTO_BUF struct buf outcomes = {0};
    struct item change;
    struct error err;
    int r;

    writer->side = side;
    writer->wire.stream = stream;
    writer->folder = -1;
    writer->root = open(side->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    while ((r = wire_get(&writer->wire, &change, &err)) > 0)
        if ((r = take_change(writer, &change, &outcomes, &err)) < 0)
            break;
    r = r ?: wire_put_bytes(&writer->wire, buf_slice(&outcomes), &err);
    wire_end(&writer->wire, r, &err);
    stream_finish(stream);
}
