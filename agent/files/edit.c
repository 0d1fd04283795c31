#include "agent/files/edit.h"

#include "agent/files/nearest.h"
#include "agent/files/text.h"

#define MATCHES_LISTED_MAX 10
#define NOT_FOUND SIZE_MAX

/* What is searched is `plain`: the text without the CR of each CRLF, unless matching is exact. */
struct matcher {
    struct slice text, plain, old_text, new_text;
    bool exact;
    size_t text_at, plain_at; /* one position in both, which only moves forward */
};

static size_t find(struct slice text, size_t from, struct slice piece)
{
    struct slice rest = slice_skip(text, from);
    const char *found = rest.len ? memmem(rest.data, rest.len, piece.data, piece.len) : NULL;

    return found ? (size_t)(found - text.data) : NOT_FOUND;
}

static struct slice without_returns(struct slice text, struct buf *storage)
{
    size_t at = find(text, 0, slice_of("\r\n"));

    if (at == NOT_FOUND)
        return text;
    for (; at != NOT_FOUND; at = find(text, 0, slice_of("\r\n"))) {
        buf_append(storage, slice_head(text, at));
        text = slice_skip(text, at + 1);
    }
    buf_append(storage, text);
    return buf_slice(storage);
}

static size_t to_text_offset(struct matcher *m, size_t plain_offset)
{
    if (m->plain.len == m->text.len)
        return plain_offset;
    for (; m->plain_at < plain_offset; m->plain_at++)
        m->text_at += slice_starts_with(slice_skip(m->text, m->text_at), "\r\n") ? 2 : 1;
    return m->text_at;
}

/* Whether the line that holds `offset` ends with CRLF; for an unended one, the line before. */
static bool line_has_return(struct slice text, size_t offset)
{
    size_t end = text_skip_lines(text, offset, 1);

    return slice_ends_with(slice_head(text, text_line_start(text, end)), "\r\n");
}

/* Each line ends as the one that it replaces did, and any further ones as the last of those. */
static void append_lines(struct buf *out, struct slice lines, struct slice text, size_t start,
                         size_t end)
{
    size_t newline = find(lines, 0, slice_of("\n"));
    bool crlf = newline != NOT_FOUND && line_has_return(text, start);

    for (; newline != NOT_FOUND; newline = find(lines, 0, slice_of("\n"))) {
        struct slice line = slice_head(lines, newline);
        size_t replaced = find(slice_head(text, end), start, slice_of("\n"));

        if (replaced != NOT_FOUND)
            crlf = slice_ends_with(slice_head(text, replaced), "\r");
        start = replaced == NOT_FOUND ? end : replaced + 1;
        buf_append(out, line);
        buf_puts(out, crlf && !slice_ends_with(line, "\r") ? "\r\n" : "\n");
        lines = slice_skip(lines, newline + 1);
    }
    buf_append(out, lines);
}

static void common_ends(struct slice a, struct slice b, size_t *head, size_t *tail)
{
    size_t shorter = MIN(a.len, b.len);

    *head = *tail = 0;
    while (*head < shorter && a.data[*head] == b.data[*head])
        ++*head;
    while (*tail < shorter - *head && a.data[a.len - 1 - *tail] == b.data[b.len - 1 - *tail])
        ++*tail;
    /* A CRLF in the new text stays in one piece. */
    if (*tail && slice_starts_with(slice_skip(b, b.len - *tail), "\n") &&
        slice_ends_with(slice_head(b, b.len - *tail), "\r"))
        --*tail;
}

static void replace_from(struct matcher *m, size_t match, struct edit *edit, struct buf *out)
{
    size_t head, tail, copied = 0;

    common_ends(m->old_text, m->new_text, &head, &tail);
    struct slice middle = slice_between(m->new_text, head, m->new_text.len - tail);

    for (; match != NOT_FOUND && !out->overflowed;
         match = find(m->plain, match + m->old_text.len, m->old_text)) {
        size_t match_start = to_text_offset(m, match);
        struct splice splice = {.old_start = to_text_offset(m, match + head)};

        splice.old_end = to_text_offset(m, match + m->old_text.len - tail);
        buf_append(out, slice_between(m->text, copied, splice.old_start));
        splice.new_start = out->len;
        if (m->exact || m->plain.len == m->text.len)
            buf_append(out, middle);
        else
            append_lines(out, middle, m->text, splice.old_start, splice.old_end);
        splice.new_end = out->len;
        copied = splice.old_end;
        if (edit->replacements < EDIT_SPLICES_KEPT) {
            edit->splices[edit->replacements] = splice;
            edit->offsets[edit->replacements] = splice.new_start - (splice.old_start - match_start);
        }
        edit->replacements++;
    }
    buf_append(out, slice_skip(m->text, copied));
}

static int fail_unmatched(const struct matcher *m, struct error *err)
{
    AUTO_BUF struct buf words = {0};
    size_t applied = slice_trim(m->new_text).len ? find(m->plain, 0, m->new_text) : NOT_FOUND;

    if (applied != NOT_FOUND)
        buf_printf(&words, "new_text is there, at line %zu, so the edit may have been made. ",
                   text_line_number(m->plain, applied));
    nearest_describe(m->plain, m->old_text, &words);
    return error_set(err, ESRCH, "old_text is not in the file. %s", buf_string(&words));
}

static int fail_ambiguous(struct matcher *m, size_t match, struct error *err)
{
    AUTO_BUF struct buf lines = {0}, offsets = {0};
    size_t count = 0, previous = 0;
    bool share_a_line = false;

    for (; match != NOT_FOUND && count < MATCHES_LISTED_MAX; count++) {
        size_t line = text_line_number(m->plain, match);

        buf_printf(&lines, "%s%zu", count ? ", " : "", line);
        buf_printf(&offsets, "%s%zu", count ? ", " : "", to_text_offset(m, match));
        share_a_line |= line == TAKE_VALUE(previous, line);
        match = find(m->plain, match + 1, m->old_text);
    }
    if (share_a_line)
        buf_printf(&lines, " (offsets %s)", buf_string(&offsets));

    bool more = match != NOT_FOUND;
    return error_set(err, EEXIST,
                     "old_text occurs %s%zu times, at lines %s%s; add some of the text around the "
                     "one that you mean, or pass replace_all=true",
                     more ? "more than " : "", count, buf_string(&lines), more ? " and on" : "");
}

/* In Shift_JIS, GBK and Big5, the second byte of a character can be an ASCII one. */
static int check_boundaries(const struct matcher *m, size_t match, struct error *err)
{
    for (; match != NOT_FOUND; match = find(m->plain, match + m->old_text.len, m->old_text))
        if (match && (m->plain.data[match - 1] & 0x80))
            return error_set(err, EILSEQ,
                             "the file is not UTF-8, and the match on line %zu follows a byte "
                             "above 127, so it may be half of a character; pass the file's "
                             "charset, such as windows-1252 or Shift_JIS",
                             text_line_number(m->plain, match));
    return 0;
}

int edit_apply(struct edit *edit, struct slice text, struct buf *out, struct error *err)
{
    AUTO_BUF struct buf plain = {0}, old_plain = {0}, new_plain = {0};
    struct matcher m = {text, text, edit->old_text, .new_text = edit->new_text};

    edit->replacements = 0;
    if (!m.old_text.len)
        return error_set(err, EINVAL, "old_text is empty; to write a whole file, use file_write");
    m.exact =
        memchr(m.old_text.data, '\r', m.old_text.len) && find(text, 0, m.old_text) != NOT_FOUND;
    if (!m.exact) {
        m.plain = without_returns(text, &plain);
        m.old_text = without_returns(m.old_text, &old_plain);
        /* The caller takes the file's endings for other than they are, so the file's prevail. */
        if (m.old_text.len != edit->old_text.len)
            m.new_text = without_returns(m.new_text, &new_plain);
    }
    if (plain.overflowed || old_plain.overflowed || new_plain.overflowed)
        return error_set(err, ENOBUFS, "the file is too large to edit");

    size_t match = find(m.plain, 0, m.old_text);
    if (match == NOT_FOUND)
        return fail_unmatched(&m, err);
    if (edit->unknown_charset && check_boundaries(&m, match, err) < 0)
        return -EILSEQ;
    if (!edit->replace_all && find(m.plain, match + 1, m.old_text) != NOT_FOUND)
        return fail_ambiguous(&m, match, err);
    replace_from(&m, match, edit, out);
    if (out->overflowed)
        return error_set(err, EFBIG, "it would grow past MAX_FILE_BYTES; use workspace_exec");
    return 0;
}
