#include "agent/files/text.h"

#include "lib/base/charset.h"
#include "lib/base/utf8.h"

#define ESCAPE_BYTES strlen("\\xNN")
#define COUNTED_AT_ONCE 128

bool text_is_ascii(struct slice bytes)
{
    uint64_t bits = 0;
    size_t at = 0;

    for (uint64_t words[2]; bytes.len - at >= sizeof(words); at += sizeof(words)) {
        memcpy(words, bytes.data + at, sizeof(words));
        bits |= words[0] | words[1];
    }
    while (at < bytes.len)
        bits |= (uint8_t)bytes.data[at++];
    return !(bits & 0x8080808080808080);
}

static size_t common_prefix(struct slice a, struct slice b)
{
    size_t len = 0;

    while (len < a.len && len < b.len && a.data[len] == b.data[len])
        len++;
    return len;
}

void text_survey_add(struct text_survey *survey, struct slice bytes)
{
    if (!survey->bytes)
        survey->marked = charset_of_mark(bytes);
    survey->bytes += bytes.len;
    survey->has_non_ascii = survey->has_non_ascii || !text_is_ascii(bytes);
    for (; (bytes = slice_skip(bytes, utf8_text_prefix(bytes))).len; bytes = slice_skip(bytes, 1)) {
        survey->nuls += bytes.data[0] == '\0';
        survey->has_stray |= bytes.data[0] != '\0';
    }
}

int text_choose_encoding(const struct text_survey *survey, const char *charset,
                         struct text_encoding *encoding, struct error *err)
{
    int r = charset ? charset_find(charset, &charset, err) : 0;
    if (r < 0)
        return r;

    bool is_utf8 = survey->has_non_ascii && !survey->has_stray && !survey->nuls;
    *encoding = (struct text_encoding){.kind = TEXT_UTF8, .charset = "UTF-8"};
    charset = survey->marked ?: charset;

    if (streq(charset, "UTF-8"))
        return 0;
    if (is_utf8)
        encoding->disputed = charset;
    else if (charset)
        *encoding = (struct text_encoding){.kind = TEXT_CONVERTED, .charset = charset};
    else if (survey->nuls && (survey->has_stray || survey->nuls * 3 > survey->bytes))
        *encoding = (struct text_encoding){.kind = TEXT_BINARY};
    else if (survey->has_stray)
        *encoding = (struct text_encoding){.kind = TEXT_UNKNOWN};
    return 0;
}

/* Some charsets have two spellings of one character, and iconv writes only one of them. */
static int check_round_trip(const struct text *text, struct slice bytes, struct error *err)
{
    const char *charset = text->encoding.charset;
    AUTO_BUF struct buf again = {0}, same = {0};
    struct slice chars = text->chars;

    if (charset_convert_all(charset, "UTF-8", &chars, &again) == 0 &&
        slice_equal(buf_slice(&again), bytes))
        return 0;
    bytes = slice_head(bytes, common_prefix(bytes, buf_slice(&again)));
    charset_convert_all("UTF-8", charset, &bytes, &same);
    return error_set(err, EILSEQ,
                     "writing it as %s would alter other bytes, first on line %zu; check the "
                     "charset, or replace the whole file with file_write",
                     charset, text_line_number(buf_slice(&same), same.len));
}

static int convert_to_utf8(struct slice bytes, struct text *text, struct error *err)
{
    struct slice rest = bytes;

    int r = charset_convert_all("UTF-8", text->encoding.charset, &rest, &text->storage);
    text->chars = buf_slice(&text->storage);
    if (r == -EILSEQ || r == -EINVAL)
        return error_set(err, EILSEQ,
                         "it is not valid %s at byte %zu, on line %zu; check the charset, or use "
                         "workspace_exec",
                         text->encoding.charset, bytes.len - rest.len,
                         text_line_number(text->chars, text->chars.len));
    if (r < 0)
        return error_sys(err, r, "cannot read it as %s", text->encoding.charset);
    return check_round_trip(text, bytes, err);
}

int text_decode(struct slice bytes, const char *charset, struct text *text, struct error *err)
{
    struct text_survey survey = {0};

    *text = (struct text){.chars = bytes};
    text_survey_add(&survey, bytes);
    int r = text_choose_encoding(&survey, charset, &text->encoding, err);
    if (r < 0)
        return r;
    if (text->encoding.kind == TEXT_BINARY)
        return error_set(err, EILSEQ,
                         "it is binary; use workspace_exec, or file_write with base64, or if it is "
                         "UTF-16 with no byte order mark, pass charset=\"UTF-16LE\"");
    return text->encoding.kind == TEXT_CONVERTED ? convert_to_utf8(bytes, text, err) : 0;
}

void text_release(struct text *text)
{
    buf_free(&text->storage);
}

int text_check_change(struct text_encoding encoding, struct slice piece, struct error *err)
{
    if (text_is_ascii(piece))
        return 0;
    if (encoding.disputed)
        return error_set(err, EILSEQ,
                         "the file is valid UTF-8, so leave out charset; if it is so only by "
                         "chance, replace it whole with file_write");
    if (encoding.kind != TEXT_UNKNOWN)
        return 0;
    return error_set(err, EILSEQ,
                     "the file is not UTF-8, and the change has text that is not ASCII; pass the "
                     "file's charset, such as windows-1252 or Shift_JIS");
}

static int fail_lacking(struct slice chars, size_t offset, const char *charset, struct error *err)
{
    uint32_t codepoint = 0;

    while (offset && offset < chars.len && (chars.data[offset] & 0xc0) == 0x80)
        offset--;
    size_t len = utf8_decode(slice_skip(chars, offset), &codepoint);
    return error_set(err, EILSEQ,
                     "%s has no U+%04X (%.*s); leave that character out, or convert the file with "
                     "file_write and charset=\"UTF-8\"",
                     charset, codepoint, (int)len, chars.data + offset);
}

int text_encode(struct slice chars, struct text_encoding encoding, struct buf *out,
                struct error *err)
{
    AUTO_BUF struct buf again = {0};
    struct slice rest = chars;
    size_t start = out->len;

    if (encoding.kind != TEXT_CONVERTED)
        buf_append(out, chars);
    else
        charset_convert_all(encoding.charset, "UTF-8", &rest, out);
    int r = buf_check(out, "the changed file", err);
    if (r < 0 || encoding.kind != TEXT_CONVERTED)
        return r;

    /* Reading it back finds where iconv stopped, and also where it wrote a look-alike. */
    struct slice written = slice_skip(buf_slice(out), start);
    charset_convert_all("UTF-8", encoding.charset, &written, &again);
    if (slice_equal(buf_slice(&again), chars))
        return 0;
    return fail_lacking(chars, common_prefix(chars, buf_slice(&again)), encoding.charset, err);
}

/* In an unknown charset, bytes that happen to form a UTF-8 character are not one. */
static size_t ascii_prefix(struct slice chars)
{
    size_t len = 0;

    while (len < chars.len && (signed char)chars.data[len] > 0)
        len++;
    return len;
}

static size_t plain_prefix(struct slice chars, enum text_kind kind)
{
    return kind == TEXT_UNKNOWN ? ascii_prefix(chars) : utf8_text_prefix(chars);
}

int text_escape(struct slice chars, enum text_kind kind, struct buf *out)
{
    return utf8_append_escaped(out, chars, kind == TEXT_UNKNOWN ? ascii_prefix : utf8_text_prefix);
}

struct slice text_fit_escaped(struct slice chars, enum text_kind kind, size_t limit)
{
    for (size_t len = 0;; len++, limit -= ESCAPE_BYTES) {
        struct slice rest = slice_skip(chars, len);
        size_t plain = plain_prefix(slice_head(rest, limit + UTF8_LONGEST), kind);

        if (plain > limit)
            return slice_head(chars, len + utf8_trim_end(slice_head(rest, limit)).len);
        len += plain;
        limit -= plain;
        if (len == chars.len || limit < ESCAPE_BYTES)
            return slice_head(chars, len);
    }
}

size_t text_count_lines(struct slice text)
{
    return text.len ? text_line_number(text, text.len - 1) : 0;
}

size_t text_line_number(struct slice text, size_t offset)
{
    size_t number = 1, at = 0;

    /* The compiler counts a block of fixed size with vector instructions. */
    for (; offset - at >= COUNTED_AT_ONCE; at += COUNTED_AT_ONCE) {
        uint8_t newlines = 0;

        for (size_t i = 0; i < COUNTED_AT_ONCE; i++)
            newlines = (uint8_t)(newlines + (text.data[at + i] == '\n'));
        number += newlines;
    }
    for (; at < offset; at++)
        number += text.data[at] == '\n';
    return number;
}

size_t text_line_start(struct slice text, size_t offset)
{
    const char *newline = offset ? memrchr(text.data, '\n', offset) : NULL;

    return newline ? (size_t)(newline - text.data) + 1 : 0;
}

size_t text_skip_lines(struct slice text, size_t offset, size_t count)
{
    for (; count && offset < text.len; count--) {
        const char *newline = memchr(text.data + offset, '\n', text.len - offset);

        offset = newline ? (size_t)(newline - text.data) + 1 : text.len;
    }
    return offset;
}
