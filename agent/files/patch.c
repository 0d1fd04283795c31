#include "agent/files/patch_reader.h"
#include "agent/files/text.h"
#include "lib/base/utf8.h"

#include <ctype.h>

#define NUMBER_DIGITS_MAX 9

struct slice patch_take_line(struct slice *rest)
{
    struct slice line = slice_head(*rest, text_skip_lines(*rest, 0, 1));

    *rest = slice_skip(*rest, line.len);
    line.len -= slice_ends_with(line, "\n");
    line.len -= slice_ends_with(line, "\r");
    return line;
}

bool patch_is_body_line(struct slice line)
{
    return !line.len || line.data[0] == ' ' || line.data[0] == '-' || line.data[0] == '+' ||
           slice_starts_with(line, "\\ ");
}

struct slice patch_body_between(struct slice start, struct slice rest)
{
    struct slice body = slice_head(start, start.len - rest.len);

    while (body.len) {
        size_t last = text_line_start(body, body.len - 1);

        if (patch_peek_line(slice_skip(body, last)).len)
            break;
        body.len = last;
    }
    return body;
}

int patch_fail(const struct patch_reader *reader, const char *complaint)
{
    return error_set(reader->err, EINVAL, "line %zu of the patch (\"%.*s\") %s",
                     text_line_number(reader->text, reader->text.len - reader->rest.len),
                     SLICE_ARG(patch_peek_line(reader->rest)), complaint);
}

/* Arrays double, so they are full whenever their length is a power of two. */
static void *make_room(void *array, size_t count, size_t size)
{
    return count & (count - 1) ? array : xreallocarray(array, MAX(2 * count, 1), size);
}

int patch_add_file(struct patch_reader *reader, struct patch_file **file)
{
    struct patch *patch = reader->patch;
    struct slice line = slice_head(reader->rest, text_skip_lines(reader->rest, 0, 1));

    if (patch->count == PATCH_FILES_MAX)
        return error_set(reader->err, E2BIG, "a patch may have at most %d files; split it",
                         PATCH_FILES_MAX);
    patch->files = make_room(patch->files, patch->count, sizeof(*patch->files));
    *file = &patch->files[patch->count++];
    **file = (struct patch_file){.crlf = slice_ends_with(line, "\r\n"), .commit = reader->commits};
    return 0;
}

int patch_add_hunk(struct patch_reader *reader, struct patch_file *file, struct patch_hunk hunk)
{
    if (reader->hunks++ == PATCH_HUNKS_MAX)
        return error_set(reader->err, E2BIG, "a patch may have at most %d hunks; split it",
                         PATCH_HUNKS_MAX);
    file->hunks = make_room(file->hunks, file->hunk_count, sizeof(*file->hunks));
    file->hunks[file->hunk_count++] = hunk;
    return 0;
}

size_t patch_take_number(struct slice *text, unsigned base, size_t digits)
{
    size_t value = 0;

    for (; digits && text->len && (unsigned)(text->data[0] - '0') < base; digits--) {
        value = value * base + (size_t)(text->data[0] - '0');
        *text = slice_skip(*text, 1);
    }
    return value;
}

static bool take_range(struct slice *line, const char *sign, size_t *start, size_t *count)
{
    *line = slice_trim(*line);
    if (!slice_eat(line, sign) || !line->len || !isdigit((unsigned char)line->data[0]))
        return false;
    *start = patch_take_number(line, 10, NUMBER_DIGITS_MAX);
    *count = slice_eat(line, ",") ? patch_take_number(line, 10, NUMBER_DIGITS_MAX) : 1;
    return true;
}

bool patch_parse_numbers(struct slice line, struct patch_hunk *hunk, struct patch_counts *counts)
{
    size_t old_start, new_start;

    if (!slice_eat(&line, "@@") || !take_range(&line, "-", &old_start, &counts->old_lines) ||
        !take_range(&line, "+", &new_start, &counts->new_lines))
        return false;
    hunk->numbered = true;
    hunk->old_line = old_start - (old_start && counts->old_lines);
    return true;
}

/* Whichever form's header comes first decides, since a patch may have the other in its lines. */
static bool is_envelope(struct slice text)
{
    /* Git's message for a commit may quote anything. */
    if (slice_starts_with(text, "commit ") || slice_starts_with(text, "From "))
        return false;
    while (text.len) {
        struct slice line = patch_take_line(&text);

        if (slice_starts_with(line, "diff ") || slice_starts_with(line, "--- "))
            return false;
        line = slice_trim(line);
        if (slice_starts_with(line, "*** ") &&
            (slice_starts_with(line, "*** Begin Patch") || slice_contains(line, " File:")))
            return true;
    }
    return false;
}

int patch_parse(struct slice text, struct patch *patch, struct error *err)
{
    /* Indentation before a string's closing quotes is not a line of context, as one space is. */
    size_t last_start = text_line_start(text, text.len - (text.len > 0));
    struct slice last = slice_skip(text, last_start);
    if (!slice_trim(last).len && patch_peek_line(last).len > 1)
        text.len = last_start;

    struct patch_reader reader = {text, text, patch, .err = err};

    slice_eat(&reader.rest, UTF8_BOM);
    int r = is_envelope(reader.rest) ? patch_parse_envelope(&reader) : patch_parse_unified(&reader);
    if (r == 0 && !patch->count)
        return error_set(
            err, EINVAL,
            "the patch names no file: start with \"--- a/PATH\" and \"+++ b/PATH\", or "
            "with \"*** Begin Patch\" and \"*** Update File: PATH\"");
    return r;
}

void patch_release(struct patch *patch)
{
    for (size_t i = 0; i < patch->count; i++) {
        free(patch->files[i].old_path);
        free(patch->files[i].new_path);
        free(patch->files[i].hunks);
    }
    free(patch->files);
    buf_free(&patch->unindented);
    *patch = (struct patch){0};
}
