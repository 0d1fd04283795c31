#include "controller/features/transfer/parcel.h"

#include "lib/io/fiber.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <sys/stat.h>

#define PIECE_SIZE (256 * KIB)

DEFINE_AUTO(struct archive_entry *, archive_entry_free)

static char *last_name(struct slice path, const char *ending)
{
    const char *slash = memrchr(path.data, '/', path.len);
    struct slice name = slice_skip(path, slash ? (size_t)(slash - path.data) + 1 : 0);

    return xasprintf("%.*s%s", SLICE_ARG(name), ending);
}

/* On a thread. */
static int survey(void *argument, struct error *err)
{
    struct parcel *parcel = argument;
    const char *first = parcel->paths.data;
    struct slice rest = parcel->paths, path;
    size_t common = strlen(first);
    struct sha256_ctx stamp;
    struct stat st;

    sha256_init(&stamp);
    while (slice_split(&rest, '\0', &path)) {
        if (lstat(path.data, &st) < 0)
            return error_errno(err, "cannot find %s", path.data);

        const int64_t facts[] = {(int64_t)st.st_ino, st.st_size, st.st_mtim.tv_sec,
                                 st.st_mtim.tv_nsec};
        sha256_update(&stamp, sizeof(facts), (const uint8_t *)facts);
        while (common && (first[common - 1] != '/' || strncmp(first, path.data, common) != 0))
            common--;
        parcel->is_zip |= path.data != first || !S_ISREG(st.st_mode);
        parcel->size = st.st_size;
    }
    digest_sha256_finish(&stamp, parcel->stamp);
    parcel->folder_len = common;
    parcel->name = parcel->is_zip ? last_name(SLICE(first, common ? common - 1 : 0), ".zip")
                                  : last_name(slice_of(first), "");
    return 0;
}

int parcel_open(struct parcel *parcel, struct slice paths, struct error *err)
{
    if (!paths.len || paths.data[paths.len - 1])
        return error_set(err, EINVAL, "there are no files");
    parcel->paths = parcel->unread = paths;
    return fiber_offload(survey, parcel, err);
}

static void close_file(struct parcel *parcel)
{
    if (TAKE_PTR(parcel->path))
        fd_close(&parcel->fd);
}

void parcel_close(struct parcel *parcel)
{
    close_file(parcel);
    parcel->ended = true;
    archive_write_free(parcel->zip);
    buf_free(&parcel->piece);
    free(parcel->name);
}

/* Freeing an unfinished zip would pad its last file to its full size, so that is refused. */
static la_ssize_t on_zipped(UNUSED struct archive *zip, void *context, const void *data,
                            size_t size)
{
    struct parcel *parcel = context;

    return parcel->ended || buf_append(&parcel->piece, SLICE(data, size)) < 0 ? -1
                                                                              : (la_ssize_t)size;
}

static int fail_zip(const struct parcel *parcel, struct error *err)
{
    return error_set(err, EIO, "cannot make the zip: %s",
                     (parcel->zip ? archive_error_string(parcel->zip) : NULL)
                         ?: "no reason is given");
}

static int begin_zip(struct parcel *parcel, struct error *err)
{
    struct archive *zip = parcel->zip = archive_write_new();

    if (!zip || archive_write_set_format_zip(zip) < 0 ||
        archive_write_set_bytes_per_block(zip, 0) < 0 ||
        archive_write_open(zip, parcel, NULL, on_zipped, NULL) < 0)
        return fail_zip(parcel, err);
    return 0;
}

static int add_header(struct parcel *parcel, const char *path, const struct stat *st,
                      struct error *err)
{
    AUTO(archive_entry_free) struct archive_entry *entry = archive_entry_new();
    char target[PATH_MAX] = "";

    if (!entry || (S_ISLNK(st->st_mode) && readlink(path, target, sizeof(target) - 1) < 0))
        return error_errno(err, "cannot read %s", path);
    archive_entry_copy_pathname(entry, path + parcel->folder_len);
    archive_entry_set_mode(entry, st->st_mode);
    archive_entry_set_size(entry, parcel->left);
    archive_entry_set_mtime(entry, st->st_mtime, 0);
    if (*target)
        archive_entry_copy_symlink(entry, target);
    return archive_write_header(parcel->zip, entry) < ARCHIVE_WARN ? fail_zip(parcel, err) : 0;
}

/* A link is never followed. */
static int begin_file(struct parcel *parcel, const char *path, struct error *err)
{
    struct stat st;

    close_file(parcel);
    if (lstat(path, &st) < 0)
        return error_errno(err, "cannot find %s", path);
    if (S_ISREG(st.st_mode)) {
        if ((parcel->fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)) < 0)
            return error_errno(err, "cannot open %s", path);
        parcel->path = path;
        parcel->left = parcel->is_zip ? st.st_size : parcel->size;
    }
    return parcel->zip ? add_header(parcel, path, &st, err) : 0;
}

static int copy_some(struct parcel *parcel, struct error *err)
{
    AUTO_FREE char *bytes = xmalloc(PIECE_SIZE);

    ssize_t n = TEMP_FAILURE_RETRY(read(parcel->fd, bytes, MIN((size_t)parcel->left, PIECE_SIZE)));
    if (n <= 0)
        return error_sys(err, n < 0 ? errno : ENODATA, "cannot read %s", parcel->path);
    parcel->left -= n;
    if (!parcel->zip)
        return buf_append(&parcel->piece, SLICE(bytes, (size_t)n))
                   ? error_sys(err, ENOMEM, "cannot read %s", parcel->path)
                   : 0;
    return archive_write_data(parcel->zip, bytes, (size_t)n) == n ? 0 : fail_zip(parcel, err);
}

static int advance(struct parcel *parcel, struct error *err)
{
    struct slice path;

    if (parcel->is_zip && !parcel->zip)
        return begin_zip(parcel, err);
    if (parcel->left)
        return copy_some(parcel, err);
    if (slice_split(&parcel->unread, '\0', &path))
        return begin_file(parcel, path.data, err);

    int r = parcel->zip && archive_write_close(parcel->zip) < 0 ? fail_zip(parcel, err) : 0;
    parcel->ended = true;
    return r;
}

/* On a thread. Libarchive marks a zip's names as UTF-8 only if the thread's locale is. */
static int fill(void *argument, struct error *err)
{
    struct parcel *parcel = argument;
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL), previous = uselocale(utf8);
    int r = 0;

    while (r == 0 && !parcel->ended && parcel->piece.len < PIECE_SIZE)
        r = fiber_offload_cancelled() ? error_sys(err, ECANCELED, "stopped") : advance(parcel, err);
    uselocale(previous);
    if (utf8)
        freelocale(utf8);
    return r;
}

int parcel_read(struct parcel *parcel, struct slice *piece, struct error *err)
{
    buf_clear(&parcel->piece);
    int r = parcel->ended ? 0 : fiber_offload(fill, parcel, err);

    *piece = buf_slice(&parcel->piece);
    return r;
}
