/* Applies a diff to the very file that it was made from, in one pass, and adjusts nothing. */
#include "agent/files/patch_lines.h"
#include "agent/files/text.h"
#include "lib/base/utf8.h"

struct pass {
    struct slice rest; /* of the old text */
    size_t line;       /* how many of its lines have been taken */
    bool unended;      /* the last line written has no newline, so none may follow */
    struct buf *out;
};

static bool put(struct pass *pass, struct slice chars, bool ended)
{
    buf_append(pass->out, chars);
    buf_puts(pass->out, ended ? "\n" : "");
    return !TAKE_VALUE(pass->unended, !ended);
}

static bool copy(struct pass *pass, size_t len)
{
    struct slice lines = slice_head(pass->rest, len);
    bool ended = slice_ends_with(lines, "\n");

    pass->rest = slice_skip(pass->rest, len);
    pass->line += text_count_lines(lines);
    return !len || put(pass, slice_head(lines, len - ended), ended);
}

static bool take_equal_line(struct pass *pass, struct slice chars, bool ended)
{
    struct slice before = pass->rest, line;

    pass->line++;
    return slice_split(&pass->rest, '\n', &line) && slice_equal(line, chars) &&
           (line.len < before.len) == ended;
}

static bool apply_hunk(struct pass *pass, const struct patch_hunk *hunk, bool crlf)
{
    struct slice body = hunk->body, line;
    bool fits = hunk->numbered && hunk->old_line >= pass->line &&
                copy(pass, text_skip_lines(pass->rest, 0, hunk->old_line - pass->line)) &&
                pass->line == hunk->old_line;

    while (fits && slice_split(&body, '\n', &line)) {
        bool ended = !slice_starts_with(body, "\\");

        line.len -= crlf && slice_ends_with(line, "\r");
        if (slice_eat(&line, "+"))
            fits = put(pass, line, ended);
        else if (slice_eat(&line, "-"))
            fits = take_equal_line(pass, line, ended);
        else if (slice_eat(&line, " ") || !slice_starts_with(line, "\\"))
            fits = take_equal_line(pass, line, ended) && put(pass, line, ended);
    }
    return fits;
}

/* Whoever types a patch leaves out what cannot be seen, and means the file's habits to be kept. */
static bool has_unseen_habits(struct slice text)
{
    struct slice line;
    bool crlf = false;

    if (slice_starts_with(text, UTF8_BOM))
        return true;
    text.len = text_line_start(text, text.len);
    while (slice_split(&text, '\n', &line) && (crlf = slice_ends_with(line, "\r")))
        continue;
    return crlf;
}

bool patch_apply_exactly(const struct patch_file *file, struct slice text, struct buf *out)
{
    struct pass pass = {text, .out = out};
    size_t start = out->len;
    bool fits = file->generated || !has_unseen_habits(text);

    for (size_t i = 0; fits && i < file->hunk_count; i++)
        fits = apply_hunk(&pass, &file->hunks[i], file->crlf);
    fits = fits && copy(&pass, pass.rest.len);
    if (!fits)
        buf_truncate(out, start);
    return fits;
}
