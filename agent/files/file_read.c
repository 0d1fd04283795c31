#include "agent/files/files.h"
#include "agent/files/page.h"
#include "agent/files/reader.h"
#include "agent/files/snapshot.h"
#include "agent/picture/format.h"
#include "agent/picture/picture.h"
#include "agent/settings.h"
#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "lib/io/budget.h"

/* What all reads together may hold, until their replies have left. */
#define READ_MEMORY_MAX (128 * MIB)

/* What a byte of content costs on its way out, as it is encoded, quoted and queued. */
#define REPLY_COPIES 8

/* A read of no more than this does not wait for larger ones. */
#define SMALL_READ_BYTES (64 * KIB)

/* A picture counts as at least this large, for the memory that decoding it takes. */
#define PICTURE_BYTES_MIN (8 * MIB)

/* A larger file is read only as far as was asked, and so has no totalLines. */
#define COUNTED_BYTES_MAX (256 * MIB)

static struct budget budget = {.name = "memory for file reads", .limit = READ_MEMORY_MAX};

struct reading {
    struct call *call;
    struct path path;
    struct reader reader;
    struct page page;
    bool base64, picture;
    size_t limit;          /* on the content */
    size_t expected_bytes; /* not 0 once it has a share of the budget */
    bool counts_lines;     /* from the file's start, so that the page's line numbers are true */
    struct text_survey survey;
    bool surveys_page; /* the survey is made as the page is filled, and not before */
    struct text_encoding encoding;
};

static void reading_release(struct reading *reading)
{
    reader_close(&reading->reader);
    page_release(&reading->page);
}

static size_t file_size(const struct reader *reader)
{
    return reader_has_hash(reader) ? reader->position
                                   : MAX((size_t)reader->st.st_size, reader->position);
}

static int parse_range(struct reading *reading, struct error *err)
{
    const struct call *call = reading->call;
    struct page *page = &reading->page;
    int64_t usual = reading->base64 ? INT64_MAX : settings.max_output_bytes;

    reading->limit = (size_t)MIN(arg_int(call, "max_bytes", usual), settings.max_file_bytes);
    *page = (struct page){
        .first_line = (size_t)MAX(arg_int(call, "start_line", 1), 1),
        .last_line = (size_t)arg_int(call, "end_line", INT64_MAX),
        .offset = (size_t)arg_int(call, "offset", 0),
        /* A little more shows whether there is more, and completes the last character. */
        .keep_max = reading->limit + UTF8_LONGEST,
    };
    if (page->last_line < page->first_line)
        return error_set(err, EINVAL, "end_line %zu is before start_line %zu", page->last_line,
                         page->first_line);
    return 0;
}

/* Where nothing needs the bytes before the offset, they are not read. */
static int skip_to_offset(struct reading *reading, struct error *err)
{
    struct page *page = &reading->page;
    size_t offset = MIN(page->offset, (size_t)reading->reader.st.st_size);

    reading->counts_lines = !offset || reading->reader.converter || page->first_line > 1 ||
                            arg_given(reading->call, "end_line");
    if (reading->counts_lines)
        return 0;
    page->seen = page->end = offset;
    return reader_seek(&reading->reader, offset, err);
}

/* A file of up to `whole_max` bytes is read to its end, even once the page is full. */
static int fill_page(struct reading *reading, size_t whole_max, struct error *err)
{
    struct reader *reader = &reading->reader;
    struct slice piece;

    whole_max = MAX(whole_max, (size_t)settings.max_file_bytes);
    reading->counts_lines = true;
    int r = file_size(reader) > whole_max ? skip_to_offset(reading, err) : 0;
    while (r >= 0 && (r = reader_next(reader, &piece, err)) > 0) {
        if (reading->surveys_page)
            text_survey_add(&reading->survey, piece);
        page_add(&reading->page, piece);
        if (page_is_full(&reading->page) && file_size(reader) > whole_max)
            break;
    }
    return MIN(r, 0);
}

static void report_file(struct reading *reading)
{
    cJSON *result = reading->call->result;
    char hex[SHA256_HEX_SIZE];

    json_set_string(result, "path", reading->path.shown);
    json_set_int(result, "bytes", (int64_t)file_size(&reading->reader));
    if (reader_has_hash(&reading->reader)) {
        digest_sha256_finish(&reading->reader.hash, hex);
        json_set_string(result, "sha256", hex);
    }
}

static void report_cut(const struct reading *reading, const char *argument, const char *field,
                       size_t value)
{
    cJSON *result = reading->call->result;

    json_set_bool(result, "truncated", true);
    json_set_int(result, field, (int64_t)value);
    json_set_format(result, "hint", "for the rest, pass %s=%zu%s", argument, value,
                    reading->limit < (size_t)settings.max_file_bytes ? " or a larger max_bytes"
                                                                     : "");
}

static int read_base64(struct reading *reading, struct error *err)
{
    AUTO_BUF struct buf encoded = {0};
    struct page *page = &reading->page;
    char limit[UNITS_TEXT_SIZE];

    int r = fill_page(reading, 0, err) ?: page_check(&reading->page, err);
    if (r < 0)
        return r;
    if (page->kept.len > reading->limit && !arg_given(reading->call, "max_bytes"))
        return error_set(err, EFBIG,
                         "%s is larger than MAX_FILE_BYTES (%s); read it in parts, with offset and "
                         "max_bytes, or use file_export",
                         reading->path.shown, units_format_size(settings.max_file_bytes, limit));

    report_file(reading);
    if (page->kept.len > reading->limit)
        report_cut(reading, "offset", "nextOffset", page->start + reading->limit);
    base64_append(&encoded, slice_head(buf_slice(&page->kept), reading->limit));
    page_release(page);
    json_set_string(reading->call->result, "encoding", "base64");
    json_set_text(reading->call->result, "content", buf_slice(&encoded));
    return buf_check(&encoded, "the content", err);
}

static int read_picture(struct reading *reading, struct error *err)
{
    size_t limit = (size_t)settings.max_file_bytes;

    reading->page = (struct page){.first_line = 1, .last_line = SIZE_MAX, .keep_max = limit};
    int r = fill_page(reading, 0, err) ?: page_check(&reading->page, err);
    if (r == 0 && file_size(&reading->reader) > limit)
        return snapshot_fail_too_large(&reading->path, err);
    report_file(reading);
    return r;
}

static int choose_encoding(struct reading *reading, struct error *err)
{
    struct text_encoding *encoding = &reading->encoding;

    int r =
        text_choose_encoding(&reading->survey, arg_string(reading->call, "charset"), encoding, err);
    if (r < 0)
        return r;
    if (encoding->kind == TEXT_BINARY)
        return error_set(err, EILSEQ,
                         "%s is binary (%zu bytes); pass encoding=\"base64\" for its bytes, or "
                         "hand it to the owner with file_export. If it is UTF-16 with no byte "
                         "order mark, pass charset=\"UTF-16LE\"",
                         reading->path.shown, file_size(&reading->reader));
    return encoding->kind == TEXT_CONVERTED
               ? reader_convert_from(&reading->reader, encoding->charset, err)
               : 0;
}

/* Only a mark or a named charset can call for converting, so most files are gone through once. */
static int fill_page_with_text(struct reading *reading, struct error *err)
{
    struct reader *reader = &reading->reader;

    reading->surveys_page = file_size(reader) <= (size_t)settings.max_file_bytes &&
                            !arg_string(reading->call, "charset") &&
                            !charset_of_mark(buf_slice(&reader->pending));
    if (reading->surveys_page)
        return fill_page(reading, COUNTED_BYTES_MAX, err) ?: choose_encoding(reading, err);
    int r = reader_survey(reader, &reading->survey, err) ?: choose_encoding(reading, err);
    return r ?: fill_page(reading, COUNTED_BYTES_MAX, err);
}

/* Cuts after a whole line, unless not even one fits. */
static struct slice cut_text(const struct reading *reading)
{
    const struct page *page = &reading->page;
    struct slice kept = buf_slice(&page->kept);
    struct slice fitting = text_fit_escaped(kept, reading->encoding.kind, reading->limit);
    struct slice lines = slice_head(kept, text_line_start(kept, fitting.len));

    if (fitting.len == kept.len)
        return kept;
    if (lines.len && !arg_given(reading->call, "offset")) {
        report_cut(reading, "start_line", "nextLine", page->start_line + text_count_lines(lines));
        return lines;
    }
    report_cut(reading, "offset", "nextOffset", page->start + fitting.len);
    return fitting;
}

static void report_lines(const struct reading *reading, struct slice part)
{
    const struct page *page = &reading->page;
    cJSON *result = reading->call->result;

    if (!reading->counts_lines || (reading->reader.ended && part.len == page->seen))
        return;
    json_set_int(result, "startLine", (int64_t)page->start_line);
    json_set_int(result, "endLine", (int64_t)(page->start_line + text_count_lines(part) - 1));
    if (reading->reader.ended)
        json_set_int(result, "totalLines", (int64_t)page_count_lines(page));
}

static int read_text(struct reading *reading, struct error *err)
{
    AUTO_BUF struct buf shown = {0};
    cJSON *result = reading->call->result;

    int r = fill_page_with_text(reading, err) ?: page_check(&reading->page, err);
    if (r < 0)
        return r;
    report_file(reading);
    files_report_encoding(reading->call, reading->encoding);

    struct slice part = cut_text(reading);
    report_lines(reading, part);
    text_escape(part, reading->encoding.kind, &shown);
    if (shown.len > part.len || reading->reader.met_invalid ||
        reading->encoding.kind == TEXT_UNKNOWN)
        json_set_format(result, "note",
                        "\\xNN stands for a byte that is not %s text; to read it, pass the file's "
                        "charset, such as windows-1252, Shift_JIS or UTF-8",
                        reading->encoding.charset ?: "ASCII");
    json_set_text(result, "content", buf_slice(&shown));
    return buf_check(&shown, "the content", err);
}

/* About how many bytes of content the reply will have. */
static size_t estimate_bytes(const struct reading *reading)
{
    const struct reader *reader = &reading->reader;
    size_t size = reader->st.st_size || reader->ended ? file_size(reader) : reading->limit;

    if (reading->picture)
        return MAX(MIN(size, (size_t)settings.max_file_bytes), PICTURE_BYTES_MIN);
    return MIN(size, reading->limit);
}

/* Returns 1, having read nothing, if it must first wait for `expected_bytes`. */
static int read_file(void *argument, struct error *err)
{
    struct reading *reading = argument;

    int r = path_parse(arg_string(reading->call, "path"), NULL, &reading->path, err)
                ?: reader_open(&reading->reader, &reading->path, err);
    if (r < 0)
        return r;
    reading->picture = !reading->base64 && picture_mime_type(buf_slice(&reading->reader.pending));
    if (!reading->expected_bytes && estimate_bytes(reading) > SMALL_READ_BYTES) {
        reading->expected_bytes = estimate_bytes(reading);
        reader_close(&reading->reader);
        return 1;
    }
    if (reading->base64)
        return read_base64(reading, err);
    return reading->picture ? read_picture(reading, err) : read_text(reading, err);
}

static int run(struct call *call, struct error *err)
{
    CLEANUP(reading_release)
    struct reading reading = {call, .reader = READER_CLOSED,
                              .base64 = streq(arg_string(call, "encoding"), "base64")};

    int r = parse_range(&reading, err) ?: fiber_offload(read_file, &reading, err);
    if (r <= 0)
        return r;
    r = budget_take(&budget, reading.expected_bytes * REPLY_COPIES, &call->request->exchange->share,
                    err)
            ?: fiber_offload(read_file, &reading, err);
    return r == 0 && reading.picture ? picture_show(call, buf_slice(&reading.page.kept), err) : r;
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
        {"max_bytes", PARAM_INT, "Where to cut; default 24 KB.", .min = 4}, PARAM_CHARSET),
    .run = run,
};
