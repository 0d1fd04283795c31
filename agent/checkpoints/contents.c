/*
 * Files are cut into pieces where their own bytes say, by a rolling hash. So after an insertion the
 * later cuts fall where they did before, and only the pieces around it are new.
 */
#include "agent/checkpoints/sending.h"

#include "lib/base/digest.h"

#include <fcntl.h>

#define OPEN_FILE (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
#define KNOWN_MAX (40 * MIB)
#define CUT_BITS 15 /* past the least size, one place in 32 KiB is a cut */
#define PIECES_BETWEEN_CHECKS 16

struct reading {
    struct sending *sending;
    struct buf known; /* hashes */
    struct buf window;
    int fd;
    struct file_entry before;
    int64_t sent_bytes, sent_pieces;
};

/* Any well-mixed numbers would do, but other ones would cut every file anew. */
static const uint64_t *byte_weights(void)
{
    static uint64_t weights[UINT8_MAX + 1];

    for (uint64_t i = 0, state = 1; !weights[UINT8_MAX]; i++) {
        state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        weights[i] = state ^ state >> 29;
    }
    return weights;
}

static size_t piece_length(struct slice bytes)
{
    const uint64_t *weights = byte_weights();
    uint64_t hash = 0;

    for (size_t i = CHECKPOINT_PIECE_MIN; i < bytes.len; i++) {
        hash = (hash << 1) + weights[(uint8_t)bytes.data[i]];
        if (hash >> (64 - CUT_BITS) == 0)
            return i + 1;
    }
    return bytes.len;
}

static int compare_hashes(const void *a, const void *b)
{
    return memcmp(a, b, CHECKPOINT_HASH_SIZE);
}

static void put_piece(struct reading *reading, struct slice piece)
{
    size_t known = reading->known.len / CHECKPOINT_HASH_SIZE;
    struct buf *out = &reading->sending->link.out;
    uint8_t hash[CHECKPOINT_HASH_SIZE];

    if (known)
        digest_sha256(piece, hash);
    if (known && bsearch(hash, reading->known.data, known, sizeof(hash), compare_hashes))
        frame_put(out, FRAME_SAME, SLICE(hash, sizeof(hash)));
    else
        frame_put(out, FRAME_PIECE, piece);
    reading->sent_bytes += (int64_t)piece.len;
}

static bool has_changed(const struct reading *reading)
{
    struct file_entry now;

    return cursor_describe(&reading->sending->cursor, reading->fd, "", &now, NULL) < 0 ||
           now.size != reading->before.size || now.mtime != reading->before.mtime ||
           now.ctime != reading->before.ctime;
}

/* This and the next two return why the file cannot be saved, or 0, or a negative errno. */
static int send_range(struct reading *reading, int64_t at, int64_t end)
{
    struct buf *window = &reading->window;

    for (buf_clear(window); at < end || window->len;) {
        size_t wanted = MIN(CHECKPOINT_PIECE_MAX - window->len, (size_t)(end - at));
        ssize_t n = wanted ? pread(reading->fd, buf_reserve(window, wanted), wanted, at) : 0;

        if (n < 0 || (size_t)n < wanted)
            return n < 0 ? UNSAVED_UNREADABLE : UNSAVED_CHANGING;
        buf_commit(window, wanted);
        at += n;

        size_t len = piece_length(buf_slice(window));
        if (reading->sent_bytes + (int64_t)len > reading->sending->max_file_bytes)
            return UNSAVED_TOO_LARGE;
        put_piece(reading, slice_head(buf_slice(window), len));
        buf_consume(window, len);
        if (++reading->sent_pieces % PIECES_BETWEEN_CHECKS == 0 && has_changed(reading))
            return UNSAVED_CHANGING;

        int r = frame_flush_if_full(&reading->sending->link);
        if (r < 0)
            return r;
    }
    return 0;
}

static int send_content(struct reading *reading)
{
    int64_t size = reading->before.size;
    int r = 0;

    if (size <= (int64_t)CHECKPOINT_PIECE_MAX)
        return send_range(reading, 0, size);
    for (int64_t at = 0, end; at < size && r == 0; at = end) {
        int64_t start = lseek(reading->fd, at, SEEK_DATA);

        start = start >= at ? MIN(start, size) : errno == ENXIO ? size : at;
        end = lseek(reading->fd, start, SEEK_HOLE);
        end = end > start ? MIN(end, size) : size;
        if (start > at)
            frame_put_number(&reading->sending->link.out, FRAME_HOLE, start - at);
        r = send_range(reading, start, end);
    }
    return r;
}

static int read_file(struct reading *reading, struct slice path)
{
    struct cursor *cursor = &reading->sending->cursor;
    int folder = cursor_enter(cursor, path);
    AUTO_CLOSE int fd = folder < 0 ? -1 : openat(folder, cursor->name, OPEN_FILE | O_NOATIME);
    struct file_entry found;

    if (fd < 0 && folder >= 0 && errno == EPERM)
        fd = openat(folder, cursor->name, OPEN_FILE);
    int r = folder < 0 ? folder
            : fd < 0   ? error_code(errno)
                       : sending_describe(reading->sending, fd, "", &found);
    if (r == -ENOENT || r == -ENOTDIR || r == -ELOOP || r == -ENXIO ||
        (r == 0 && !S_ISREG(found.mode)))
        return UNSAVED_GONE;
    if (r < 0 && !sending_must_stop(r) && folder >= 0 &&
        sending_describe(reading->sending, folder, cursor->name, &found) == 0 &&
        S_ISREG(found.mode))
        reading->before = found;
    if (r < 0)
        return sending_must_stop(r) ? r : UNSAVED_UNREADABLE;

    reading->fd = fd;
    reading->before = found;
    if (reading->known.len)
        qsort(reading->known.data, reading->known.len / CHECKPOINT_HASH_SIZE, CHECKPOINT_HASH_SIZE,
              compare_hashes);
    r = (int)found.unsaved ?: send_content(reading);
    return r ?: has_changed(reading) ? UNSAVED_CHANGING : 0;
}

static int send_file(struct reading *reading, struct slice path)
{
    struct file_entry *entry = &reading->before;

    *entry = (struct file_entry){.mode = S_IFREG};
    reading->sent_bytes = reading->sent_pieces = 0;
    int r = read_file(reading, path);
    if (r < 0)
        return r;
    buf_clear(&reading->known);
    entry->path = path;
    entry->unsaved = r;
    entry->flags |= reading->sending->overtaken ? ENTRY_OVERTAKEN : 0;
    frame_put_entry(&reading->sending->link.out, FRAME_ENTRY, entry);
    return frame_flush_if_full(&reading->sending->link);
}

static int obey(struct reading *reading, const struct frame *frame)
{
    struct frame_link *link = &reading->sending->link;

    switch (frame->type) {
    case FRAME_KNOWN:
        return buf_append(&reading->known, frame->payload);
    case FRAME_READ:
        return checkpoint_path_is_valid(frame->payload) ? send_file(reading, frame->payload)
                                                        : -EPROTO;
    case FRAME_END:
        frame_put(&link->out, FRAME_END, SLICE_NONE);
        return frame_flush(link);
    default:
        return -EPROTO;
    }
}

int sending_serve_contents(struct sending *sending, int64_t *checkpoint)
{
    struct reading reading = {sending, .known = BUF_LIMITED(KNOWN_MAX)};
    struct frame frame;
    int r;

    while ((r = frame_read(&sending->link, &frame)) == 0 && frame.type != FRAME_SAVED)
        if ((r = obey(&reading, &frame)) < 0)
            break;
    buf_free(&reading.known);
    buf_free(&reading.window);
    return r ?: frame_as_number(&frame, checkpoint) ? 0 : -EPROTO;
}
