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

static struct slice take_old_line(struct pass *pass)
{
    struct slice line = slice_head(pass->rest, text_skip_lines(pass->rest, 0, 1));

    pass->rest = slice_skip(pass->rest, line.len);
    pass->line++;
    return line;
}

static bool put(struct pass *pass, struct slice chars, bool ended)
{
    if (pass->unended)
        return false;
    buf_append(pass->out, chars);
    buf_puts(pass->out, ended ? "\n" : "");
    pass->unended = !ended;
    return true;
}

static bool copy_line(struct pass *pass)
{
    struct slice line = take_old_line(pass);
    bool ended = slice_ends_with(line, "\n");

    return line.len && put(pass, slice_head(line, line.len - ended), ended);
}

static bool take_equal_line(struct pass *pass, struct slice chars, bool ended)
{
    struct slice line = take_old_line(pass);

    return line.len && slice_ends_with(line, "\n") == ended &&
           slice_equal(slice_head(line, line.len - ended), chars);
}

static bool apply_hunk(struct pass *pass, const struct patch_hunk *hunk, bool crlf)
{
    struct slice body = hunk->body, line;
    bool fits = hunk->numbered && hunk->old_line >= pass->line;

    while (fits && pass->line < hunk->old_line)
        fits = copy_line(pass);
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
    while (fits && pass.rest.len)
        fits = copy_line(&pass);
    if (!fits)
        buf_truncate(out, start);
    return fits;
}
