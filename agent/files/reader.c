#include "agent/files/reader.h"

#include "agent/files/files.h"
#include "agent/files/snapshot.h"
#include "agent/settings.h"
#include "lib/base/utf8.h"

#define PIECE_BYTES (64 * KIB)

static bool is_small(const struct reader *reader)
{
    return MAX((size_t)reader->st.st_size, reader->position) <= (size_t)settings.max_file_bytes;
}

/* The size says nothing of where the end is: files in /proc claim to be empty. */
static int fill(struct reader *reader, struct error *err)
{
    if (fiber_offload_cancelled() || now_ms() > reader->deadline)
        return error_set(err, ETIMEDOUT,
                         "%s is too long to go through in time; pass an offset alone, or use "
                         "workspace_exec",
                         reader->path->shown);

    while (!reader->ended && reader->pending.len < PIECE_BYTES) {
        size_t room = PIECE_BYTES - reader->pending.len;
        char *space = buf_reserve(&reader->pending, room);
        ssize_t len = space ? read(reader->fd, space, room) : -1;

        if (len < 0)
            return error_errno(err, "cannot read %s", reader->path->shown);
        buf_commit(&reader->pending, (size_t)len);
        reader->position += (size_t)len;
        reader->ended = len == 0;
        if (is_small(reader))
            sha256_update(&reader->hash, (size_t)len, (const uint8_t *)space);
    }
    return 0;
}

int reader_open(struct reader *reader, const struct path *path, struct error *err)
{
    *reader = (struct reader){.path = path, .deadline = now_ms() + FILES_SEARCH_MS};
    sha256_init(&reader->hash);
    reader->fd = snapshot_open(path, &reader->st, err);
    return reader->fd < 0 ? reader->fd : fill(reader, err);
}

void reader_close(struct reader *reader)
{
    fd_close(&reader->fd);
    buf_free(&reader->pending);
    buf_free(&reader->converted);
    if (reader->converter)
        iconv_close(TAKE_PTR(reader->converter));
}

int reader_survey(const struct reader *reader, struct text_survey *survey, struct error *err)
{
    char bytes[PIECE_BYTES];
    struct slice piece = buf_slice(&reader->pending);

    /* A piece with no whole character is the last. */
    while (!reader->ended && utf8_trim_end(piece).len) {
        text_survey_add(survey, utf8_trim_end(piece));
        if (survey->bytes > (size_t)settings.max_file_bytes)
            return 0;

        ssize_t len = pread(reader->fd, bytes, sizeof(bytes), (off_t)survey->bytes);
        if (len < 0)
            return error_errno(err, "cannot read %s", reader->path->shown);
        piece = SLICE(bytes, (size_t)len);
    }
    text_survey_add(survey, piece);
    return 0;
}

int reader_convert_from(struct reader *reader, const char *charset, struct error *err)
{
    reader->unit = skip_prefix(charset, "UTF-16") ? 2 : skip_prefix(charset, "UTF-32") ? 4 : 1;
    reader->converter = charset_open("UTF-8", charset);
    return reader->converter ? 0 : error_errno(err, "cannot read %s", charset);
}

int reader_seek(struct reader *reader, size_t offset, struct error *err)
{
    if (lseek(reader->fd, (off_t)offset, SEEK_SET) < 0)
        return error_errno(err, "cannot read %s", reader->path->shown);
    buf_clear(&reader->pending);
    reader->position = offset;
    reader->ended = false;
    return 0;
}

/* Leaves in *bytes a character that the next piece will complete. */
static void convert(struct reader *reader, struct slice *bytes)
{
    for (;;) {
        int r = charset_convert(reader->converter, bytes, &reader->converted);
        if (r != -EILSEQ && !(r == -EINVAL && reader->ended))
            break;
        for (size_t i = 0; i < reader->unit && bytes->len; i++, *bytes = slice_skip(*bytes, 1))
            buf_printf(&reader->converted, "\\x%02x", (uint8_t)bytes->data[0]);
        reader->met_invalid = true;
    }
    if (reader->ended)
        charset_convert(reader->converter, NULL, &reader->converted);
}

int reader_next(struct reader *reader, struct slice *piece, struct error *err)
{
    int r = fill(reader, err);
    if (r < 0)
        return r;

    struct slice rest = buf_slice(&reader->pending);
    if (reader->converter) {
        buf_clear(&reader->converted);
        convert(reader, &rest);
        *piece = buf_slice(&reader->converted);
    } else {
        *piece = reader->ended ? rest : utf8_trim_end(rest);
        rest = slice_skip(rest, piece->len);
    }
    buf_consume(&reader->pending, reader->pending.len - rest.len);
    return buf_check(&reader->converted, "the text", err) ?: piece->len || !reader->ended;
}

bool reader_has_hash(const struct reader *reader)
{
    return reader->ended && is_small(reader);
}
