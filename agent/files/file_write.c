#include "agent/files/change.h"
#include "agent/files/files.h"
#include "agent/files/reader.h"
#include "agent/settings.h"
#include "lib/base/digest.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"

#include <ctype.h>

static int parse_mode(const char *text, struct version *after, struct error *err)
{
    if (!text)
        return 0;

    const char *digits = skip_prefix(text, "0o") ?: text;
    unsigned long mode = strtoul(digits, NULL, 8);
    if (strlen(digits) < 3 || digits[strspn(digits, "01234567")] || mode > ALLPERMS)
        return error_set(err, EINVAL, "mode must be octal digits, such as \"644\" or \"755\"");
    after->set_mode = true;
    after->mode = (mode_t)mode;
    return 0;
}

/* Of the file that is to be replaced. One that may be written but not read counts as empty. */
static void survey_old(const struct change *change, struct text_survey *survey)
{
    AUTO_READER struct reader reader = READER_CLOSED;

    if (change->before->st.st_size && reader_open(&reader, change->path, IGNORE_ERROR) == 0)
        reader_survey(&reader, survey, IGNORE_ERROR);
}

/* Whether it has a \x80 to \xff, as file_read shows the bytes of an unknown charset. */
static bool has_escaped_byte(struct slice text)
{
    for (size_t i = 0; i + strlen("\\xNN") <= text.len; i++)
        if (slice_starts_with(slice_skip(text, i), "\\x") && isxdigit((uint8_t)text.data[i + 2]) &&
            text.data[i + 2] >= '8' && isxdigit((uint8_t)text.data[i + 3]))
            return true;
    return false;
}

/* A named charset converts the file. With none, it stays in its own, and UTF-16 keeps its mark. */
static int encode_text(struct call *call, const struct change *change, struct buf *out,
                       struct error *err)
{
    const char *charset = arg_string(call, "charset");
    struct slice text = arg_bytes(call, "content");
    struct text_survey old = {0};
    struct text_encoding encoding;

    survey_old(change, &old);
    int r = text_choose_encoding(charset ? &(struct text_survey){0} : &old, charset, &encoding, err)
                ?: text_check_change(encoding, text, err);
    if (r < 0)
        return r;
    if (encoding.kind == TEXT_UNKNOWN && has_escaped_byte(text))
        return error_set(err, EILSEQ,
                         "the file is not UTF-8, and content has a \\xNN, which would not become "
                         "that byte again; read and write the file with its charset");
    if (encoding.kind == TEXT_CONVERTED) {
        files_report_encoding(call, encoding);
        /* iconv writes a mark itself where the name has no byte order. */
        if (streq(encoding.charset, "UTF-16") || streq(encoding.charset, "UTF-32"))
            slice_eat(&text, UTF8_BOM);
        if (streq(encoding.charset, old.marked) && text.len && !slice_starts_with(text, UTF8_BOM))
            r = text_encode(slice_of(UTF8_BOM), encoding, out, err);
    }
    return r ?: text_encode(text, encoding, out, err);
}

static int parse_content(struct call *call, const struct change *change, struct buf *bytes,
                         struct error *err)
{
    char limit[UNITS_TEXT_SIZE];

    if (!streq(arg_string(call, "encoding"), "base64")) {
        int r = encode_text(call, change, bytes, err);
        if (r < 0)
            return error_wrap(err, r, "%s was not written", change->path->shown);
    } else if (arg_given(call, "charset")) {
        return error_set(err, EINVAL, "base64 gives the exact bytes, so leave out charset");
    } else if (base64_decode_append(bytes, arg_bytes(call, "content")) < 0) {
        return error_set(err, EINVAL, "content is not valid base64; nothing was written");
    }
    if (bytes->len > (size_t)settings.max_file_bytes)
        return error_set(err, EFBIG,
                         "content is larger than MAX_FILE_BYTES (%s); write it in parts, or use "
                         "file_import",
                         units_format_size(settings.max_file_bytes, limit));
    return 0;
}

static int write_file(void *argument, struct error *err)
{
    struct call *call = argument;
    const char *expected = arg_string(call, "expected_sha256");
    unsigned flags = SNAPSHOT_MAY_BE_ABSENT | (expected ? 0 : SNAPSHOT_NO_BYTES);
    AUTO_SNAPSHOT struct snapshot before = {0};
    AUTO_BUF struct buf bytes = {0};
    struct path path;
    struct version after = {.exists = true};
    struct change change = {&path, &before, &after};

    if (slice_ends_with(slice_of(arg_string(call, "path")), "/"))
        return error_set(err, EISDIR, "path ends with a slash; add the file's name");
    int r = parse_mode(arg_string(call, "mode"), &after, err)
                ?: path_parse(arg_string(call, "path"), NULL, &path, err);
    r = r ?: snapshot_take(&path, flags, &before, err);
    r = r ?: snapshot_expect(&before, &path, expected, err);
    r = r ?: parse_content(call, &change, &bytes, err);
    after.bytes = bytes;
    r = r ?: change_commit(&change, 1, err);
    if (r < 0)
        return r;

    json_set_string(call->result, "path", path.shown);
    json_set_int(call->result, "bytes", (int64_t)bytes.len);
    files_report_hash(call, buf_slice(&bytes));
    return 0;
}

static int run(struct call *call, struct error *err)
{
    return files_offload_change(write_file, call, err);
}

const struct tool file_write_tool = {
    .name = "file_write",
    .group = "files",
    .description =
        "Create or replace a file atomically, making missing folders. file_edit changes a part.",
    .hints = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .params = PARAMS(
        PARAM_WORKSPACE_ID, PARAM_FILE_PATH, {"content", .type = PARAM_BYTES, .required = true},
        {"encoding", PARAM_STRING, .choices = FILES_ENCODINGS}, PARAM_CHARSET,
        PARAM_EXPECTED_SHA256, {"mode", PARAM_STRING, .description = "Octal, such as \"755\"."}),
    .run = run,
};
