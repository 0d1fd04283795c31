#include "controller/features/transfer/attachment.h"

#include "controller/base/disk.h"
#include "controller/base/fetch.h"
#include "controller/base/settings.h"
#include "controller/base/url.h"
#include "lib/base/fs.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#define PIECE_SIZE MIB
#define STALL_MS (60 * 1000)

char *attachment_hosts;

char *attachment_name(const char *given)
{
    struct slice name = slice_of(given ?: "");

    for (size_t i = name.len; i > 0; i--)
        if (name.data[i - 1] == '/' || name.data[i - 1] == '\\') {
            name = slice_skip(name, i);
            break;
        }
    name = slice_trim(utf8_trim_start(slice_skip(name, name.len - MIN(name.len, NAME_MAX))));
    if (slice_span(name, ".") == name.len)
        return xstrdup("attachment");

    char *safe = slice_to_string(name);
    utf8_mask_controls(safe, name.len, "");
    return safe;
}

static int open_response(const char *address, const struct workspace *workspace,
                         struct http_response *response, struct error *err)
{
    bool restricted = workspace->record.network != NETWORK_BRIDGE;
    AUTO_URL struct url url = {0};
    SCOPED_TIMEOUT(STALL_MS);

    if (url_parse(address, &url, err) < 0 || !url.secure)
        return error_set(err, EINVAL,
                         "file has no https download_url; ask the user to attach it again, or pass "
                         "source for a file of the input folder");
    if (restricted && !settings_list_has(attachment_hosts, url.host))
        return error_set(err, EPERM,
                         "this workspace's network is restricted, so it takes no file from %s; the "
                         "owner can add that host to BERTH_ATTACHMENT_HOSTS",
                         url.host);

    int r =
        fetch_open(&(struct fetch){"GET", address, .https_only = true, .unfollowed = restricted},
                   response, err);
    if (r == -EPERM)
        return error_set(err, r, "a file is fetched only over HTTPS, and from a public address");
    if (r == 0 && response->status != 200)
        return error_set(err, EIO,
                         "%s answers with status %ld; ask the user to attach the file again",
                         url.host, response->status);
    return r;
}

struct spool {
    int fd;
    struct buf piece;
};

static int write_piece(void *argument, struct error *err)
{
    struct spool *spool = argument;

    int r = fd_write_all(spool->fd, buf_slice(&spool->piece));
    return r < 0 ? error_sys(err, r, "cannot store the file in %s", settings.data_dir) : 0;
}

/* Reads until the piece is full, or the body has ended. */
static int read_piece(struct stream *body, struct buf *piece, struct error *err)
{
    buf_clear(piece);
    for (ssize_t n = 1; n > 0 && piece->len < PIECE_SIZE;) {
        SCOPED_TIMEOUT(STALL_MS);
        size_t room = PIECE_SIZE - piece->len;
        char *space = buf_reserve(piece, room);

        if ((n = space ? stream_read(body, space, room) : -ENOMEM) < 0)
            return error_sys(err, (int)n, "the file did not arrive whole, so nothing was imported");
        buf_commit(piece, (size_t)n);
    }
    return 0;
}

static int save_body(struct stream *body, struct spool *spool, struct error *err)
{
    char limit[UNITS_TEXT_SIZE];
    int64_t size = 0;
    int r;

    do {
        if ((r = read_piece(body, &spool->piece, err)) < 0)
            return r;
        if ((size += (int64_t)spool->piece.len) > settings.max_transfer)
            return error_set(err, EFBIG, "the file is larger than BERTH_MAX_TRANSFER (%s)",
                             units_format_size(settings.max_transfer, limit));
        r = disk_check_room(settings.data_dir, (int64_t)spool->piece.len, err)
                ?: fiber_offload(write_piece, spool, err);
    } while (r == 0 && spool->piece.len == PIECE_SIZE);
    return r;
}

/* Its mode goes with it into the workspace. */
static int open_spool(struct error *err)
{
    AUTO_FREE char *path = settings_data_path("attachment-XXXXXX");
    AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);

    if (fd < 0 || unlink(path) < 0 || fchmod(fd, 0644) < 0)
        return error_errno(err, "cannot make a file in %s", settings.data_dir);
    return TAKE_FD(fd);
}

int attachment_fetch(const cJSON *file, const struct workspace *workspace, struct input *input,
                     struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};

    AUTO_CLOSE int fd =
        open_response(json_get_string(file, "download_url"), workspace, &response, err)
            ?: open_spool(err);
    if (fd < 0)
        return fd;

    struct spool spool = {.fd = fd};
    int r = save_body(response.body, &spool, err);
    buf_free(&spool.piece);
    if (r < 0)
        return r;
    *input = (struct input){xasprintf("/proc/self/fd/%d", fd),
                            attachment_name(json_get_string(file, "file_name"))};
    return TAKE_FD(fd);
}
