#include "agent/files/files.h"
#include "agent/files/snapshot.h"
#include "agent/files/text.h"
#include "agent/picture.h"
#include "agent/settings.h"
#include "lib/digest.h"
#include "lib/utf8.h"

/* The part of `whole` that the arguments ask for, before any cut. */
static int select_part(const struct call *call, struct slice whole, struct slice *part,
                       struct error *err)
{
    size_t first = (size_t)MAX(arg_int(call, "start_line", 1), 1);
    size_t last = (size_t)arg_int(call, "end_line", INT64_MAX);
    size_t start = text_skip_lines(whole, 0, first - 1), end = whole.len;

    if (last < first)
        return error_set(err, EINVAL, "end_line %zu is before start_line %zu", last, first);
    if (first > 1 && start == whole.len)
        return error_set(err, EINVAL, "start_line %zu is past the end: the file has %zu lines",
                         first, text_count_lines(whole));
    if (arg_given(call, "end_line"))
        end = text_skip_lines(whole, start, last - first + 1);

    size_t offset = (size_t)arg_int(call, "offset", 0);
    if (offset > end)
        return error_set(err, EINVAL, "offset %zu is past the end, which is at %zu", offset, end);
    *part = slice_skip(slice_head(whole, end), MAX(start, offset));
    return 0;
}

static void report_cut(struct call *call, const char *argument, const char *field, size_t value)
{
    json_set_bool(call->result, "truncated", true);
    json_set_int(call->result, field, (int64_t)value);
    json_set_format(call->result, "hint", "for the rest, pass %s=%zu or a larger max_bytes",
                    argument, value);
}

static int reply_base64(struct call *call, struct slice bytes, struct error *err)
{
    AUTO_BUF struct buf encoded = {0};
    struct slice part = SLICE_NONE;

    int r = select_part(call, bytes, &part, err);
    if (r < 0)
        return r;
    struct slice shown = slice_head(part, (size_t)arg_int(call, "max_bytes", INT64_MAX));
    if (shown.len < part.len)
        report_cut(call, "offset", "nextOffset", (size_t)(shown.data - bytes.data) + shown.len);
    base64_append(&encoded, shown);
    json_set_string(call->result, "encoding", "base64");
    json_set_text(call->result, "content", buf_slice(&encoded));
    return buf_check(&encoded, "the content", err);
}

/* Cuts after a whole line, unless not even one fits. */
static struct slice cut_text(struct call *call, struct slice whole, struct slice part)
{
    size_t limit = (size_t)arg_int(call, "max_bytes", settings.max_output_bytes);
    size_t start = (size_t)(part.data - whole.data);

    if (part.len <= limit)
        return part;

    size_t len = text_line_start(part, limit);
    if (len && !arg_given(call, "offset")) {
        report_cut(call, "start_line", "nextLine", text_line_number(whole, start + len));
    } else {
        len = utf8_trim_end(slice_head(part, limit)).len;
        report_cut(call, "offset", "nextOffset", start + len);
    }
    return slice_head(part, len);
}

static int reply_text(struct call *call, const struct path *path, struct slice bytes,
                      struct error *err)
{
    AUTO_TEXT struct text text = {0};
    struct slice part = SLICE_NONE;

    int r = text_decode(bytes, NULL, &text, err) ?: select_part(call, text.chars, &part, err);
    if (r < 0)
        return r;
    if (text.encoding.kind == TEXT_BINARY)
        return error_set(err, EILSEQ,
                         "%s is binary (%zu bytes); pass encoding=\"base64\" for its bytes, or "
                         "hand it to the owner with file_export",
                         path->shown, bytes.len);
    if (text.encoding.kind == TEXT_CONVERTED)
        json_set_string(call->result, "encoding", text.encoding.charset);

    part = cut_text(call, text.chars, part);
    if (part.len < text.chars.len) {
        size_t start = (size_t)(part.data - text.chars.data);
        size_t first = text_line_number(text.chars, start);

        json_set_int(call->result, "startLine", (int64_t)first);
        json_set_int(call->result, "endLine", (int64_t)(first + text_count_lines(part) - 1));
        json_set_int(call->result, "totalLines", (int64_t)text_count_lines(text.chars));
    }
    json_set_text(call->result, "content", part);
    return 0;
}

static int read_file(struct call *call, struct error *err)
{
    AUTO_SNAPSHOT struct snapshot file = {0};
    struct path path;

    int r = path_parse(arg_string(call, "path"), NULL, &path, err)
                ?: snapshot_take(&path, 0, &file, err);
    if (r < 0)
        return r;

    struct slice bytes = buf_slice(&file.bytes);
    json_set_string(call->result, "path", path.shown);
    json_set_int(call->result, "bytes", (int64_t)bytes.len);
    files_report_hash(call, bytes);
    if (streq(arg_string(call, "encoding"), "base64"))
        return reply_base64(call, bytes, err);

    if (picture_is_one(bytes))
        return picture_show(call, bytes, err);
    return reply_text(call, &path, bytes, err);
}

static int run(struct call *call, struct error *err)
{
    return files_offload(read_file, call, err);
}

const struct tool file_read_tool = {
    .name = "file_read",
    .group = "files",
    .description = "Read a text file or look at a picture. A long text is cut, and the reply says "
                   "how to go on. bytes and sha256 are of the whole file.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT,
    .params = PARAMS(
        PARAM_WORKSPACE_ID, PARAM_FILE_PATH, {"start_line", PARAM_INT, "From 1.", .min = 0},
        {"end_line", PARAM_INT, "Inclusive.", .min = 1},
        {"encoding", PARAM_STRING, "base64 gives exact bytes, uncut.", .choices = FILES_ENCODINGS},
        {"offset", PARAM_INT, "Byte to start at.", .min = 0},
        {"max_bytes", PARAM_INT, "Where to cut; default 24 KB.", .min = 4}),
    .run = run,
};
