#include "lib/protocol/checkpoint.h"

#include "lib/json/filename.h"

#include <sys/stat.h>

#define HEADER_SIZE 4
#define NUMBER_SIZE_MAX 10
#define READ_SIZE (64 * KIB)

/* In the order in which they are sent. */
#define NUMBERS_OF(entry, op)                                                                      \
    {                                                                                              \
        op(entry)->mode, op(entry)->uid, op(entry)->gid, op(entry)->size, op(entry)->mtime,        \
            op(entry)->ctime, op(entry)->inode, op(entry)->links, op(entry)->unsaved,              \
            op(entry)->flags                                                                       \
    }

void checkpoint_put_number(struct buf *out, uint64_t number)
{
    uint8_t bytes[NUMBER_SIZE_MAX];
    size_t len = 0;

    for (; number >= 0x80; number >>= 7)
        bytes[len++] = (uint8_t)(number | 0x80);
    bytes[len++] = (uint8_t)number;
    buf_append(out, SLICE(bytes, len));
}

bool checkpoint_take_number(struct slice *bytes, uint64_t *number)
{
    uint64_t value = 0;

    for (size_t i = 0; i < MIN(bytes->len, NUMBER_SIZE_MAX); i++) {
        uint8_t byte = (uint8_t)bytes->data[i];

        value |= (uint64_t)(byte & 0x7f) << (7 * i);
        if (byte < 0x80) {
            *bytes = slice_skip(*bytes, i + 1);
            *number = value;
            return true;
        }
    }
    return false;
}

/* Returns where the payload starts, for end_frame. */
static size_t begin_frame(struct buf *out, enum frame_type type)
{
    const char header[HEADER_SIZE] = {(char)type};

    buf_append(out, SLICE(header, sizeof(header)));
    return out->len;
}

static void end_frame(struct buf *out, size_t start)
{
    size_t len = out->len - start;

    for (size_t i = 1; i < HEADER_SIZE && !out->overflowed; i++, len >>= 8)
        out->data[start - i] = (char)len;
}

void frame_put(struct buf *out, enum frame_type type, struct slice payload)
{
    size_t start = begin_frame(out, type);

    buf_append(out, payload);
    end_frame(out, start);
}

void frame_put_number(struct buf *out, enum frame_type type, int64_t number)
{
    size_t start = begin_frame(out, type);

    checkpoint_put_number(out, (uint64_t)number);
    end_frame(out, start);
}

void frame_put_entry(struct buf *out, enum frame_type type, const struct file_entry *entry)
{
    const int64_t numbers[] = NUMBERS_OF(entry, +);
    size_t start = begin_frame(out, type);

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        checkpoint_put_number(out, (uint64_t)numbers[i]);
    checkpoint_put_number(out, entry->path.len);
    buf_append(out, entry->path);
    buf_append(out, entry->target);
    end_frame(out, start);
}

static size_t payload_length(struct slice frames)
{
    const uint8_t *header = (const uint8_t *)frames.data;

    return frames.len < HEADER_SIZE ? 0 : (size_t)header[1] << 16 | header[2] << 8 | header[3];
}

bool frame_next(struct slice *frames, struct frame *frame)
{
    size_t len = payload_length(*frames);

    if (len > CHECKPOINT_PIECE_MAX || frames->len < HEADER_SIZE + len)
        return false;
    *frame = (struct frame){(uint8_t)frames->data[0], SLICE(frames->data + HEADER_SIZE, len)};
    *frames = slice_skip(*frames, HEADER_SIZE + len);
    return true;
}

bool frame_as_number(const struct frame *frame, int64_t *number)
{
    struct slice rest = frame->payload;

    return checkpoint_take_number(&rest, (uint64_t *)number) && !rest.len;
}

static bool is_within(int64_t value, int64_t max)
{
    return value >= 0 && value <= max;
}

static bool is_sound(const struct file_entry *entry)
{
    mode_t mode = (mode_t)entry->mode;
    bool has_target = entry->target.len && entry->target.len < PATH_MAX &&
                      !memchr(entry->target.data, '\0', entry->target.len);

    return checkpoint_path_is_valid(entry->path) && is_within(entry->mode, S_IFMT | ALLPERMS) &&
           is_within(entry->uid, UINT32_MAX) && is_within(entry->gid, UINT32_MAX) &&
           entry->size >= 0 && entry->links >= 0 && is_within(entry->unsaved, UNSAVED_GONE) &&
           entry->unsaved != UNSAVED_YET &&
           is_within(entry->flags, ENTRY_UNSURE | ENTRY_WRITTEN | ENTRY_OVERTAKEN) &&
           (S_ISLNK(mode)
                ? has_target
                : !entry->target.len && (S_ISREG(mode) || S_ISDIR(mode) || S_ISFIFO(mode)));
}

bool frame_as_entry(const struct frame *frame, struct file_entry *entry)
{
    int64_t *const numbers[] = NUMBERS_OF(entry, &);
    struct slice rest = frame->payload;
    uint64_t path_len;

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        if (!checkpoint_take_number(&rest, (uint64_t *)numbers[i]))
            return false;
    if (!checkpoint_take_number(&rest, &path_len) || path_len > rest.len)
        return false;
    entry->path = slice_head(rest, path_len);
    entry->target = slice_skip(rest, path_len);
    return is_sound(entry);
}

void frame_link_release(struct frame_link *link)
{
    buf_free(&link->in);
    buf_free(&link->out);
}

int frame_read_batch(struct frame_link *link, struct slice *frames)
{
    buf_consume(&link->in, TAKE_VALUE(link->batch_len, 0));
    for (size_t whole = 0;;) {
        struct slice rest = slice_skip(buf_slice(&link->in), whole);
        struct frame frame = {0};

        while (frame.type != FRAME_END && frame_next(&rest, &frame))
            whole = link->in.len - rest.len;
        if (frame.type == FRAME_END || whole >= CHECKPOINT_BATCH_SIZE) {
            *frames = slice_head(buf_slice(&link->in), link->batch_len = whole);
            return 0;
        }
        if (payload_length(rest) > CHECKPOINT_PIECE_MAX)
            return -EPROTO;

        char *room = buf_reserve(&link->in, READ_SIZE);
        ssize_t n = room ? stream_read(link->stream, room, READ_SIZE) : -ENOBUFS;
        if (n <= 0)
            return n < 0 ? (int)n : -EPIPE;
        buf_commit(&link->in, (size_t)n);
    }
}

int frame_read(struct frame_link *link, struct frame *frame)
{
    int r = link->rest.len ? fiber_share() : frame_read_batch(link, &link->rest);

    return r ?: frame_next(&link->rest, frame) ? 0 : -EPROTO;
}

int frame_flush(struct frame_link *link)
{
    int r = link->out.overflowed ? -ENOBUFS : stream_write(link->stream, buf_slice(&link->out));

    buf_clear(&link->out);
    return r;
}

int frame_flush_if_full(struct frame_link *link)
{
    return (link->out.len >= READ_SIZE ? frame_flush(link) : 0) ?: fiber_share();
}

bool checkpoint_path_is_valid(struct slice path)
{
    size_t depth = 0;
    struct slice name;

    if (!path.len || !path.data[path.len - 1] || memchr(path.data, '/', path.len))
        return false;
    while (slice_split(&path, '\0', &name))
        if (++depth > CHECKPOINT_DEPTH_MAX || !name.len || name.len > NAME_MAX ||
            slice_is(name, ".") || slice_is(name, ".."))
            return false;
    return true;
}

int checkpoint_path_compare(struct slice a, struct slice b)
{
    int order = a.len && b.len ? memcmp(a.data, b.data, MIN(a.len, b.len)) : 0;

    return order ?: (a.len > b.len) - (a.len < b.len);
}

bool checkpoint_path_is_within(struct slice path, struct slice folder)
{
    return !folder.len || (slice_equal(slice_head(path, folder.len), folder) &&
                           (path.len == folder.len || !path.data[folder.len]));
}

void checkpoint_path_append(struct buf *path, struct slice name)
{
    if (path->len)
        buf_putc(path, '\0');
    buf_append(path, name);
}

void checkpoint_path_spell(struct buf *out, struct slice path, bool is_folder)
{
    for (struct slice name; slice_split(&path, '\0', &name);) {
        filename_escape(out, name);
        if (path.len || is_folder)
            buf_putc(out, '/');
    }
}

cJSON *checkpoint_path_json(struct slice path, bool is_folder)
{
    AUTO_BUF struct buf text = {0};

    checkpoint_path_spell(&text, path, is_folder);
    return json_text(buf_slice(&text));
}
