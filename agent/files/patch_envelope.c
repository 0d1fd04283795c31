/* The "*** Begin Patch" form, whose hunks need no line numbers. Its markers may be indented. */
#include "agent/files/patch_reader.h"

#define BEGIN "*** Begin Patch"
#define END "*** End Patch"
#define END_OF_FILE "*** End of File"
#define MOVE "*** Move to:"

static struct slice indentation(struct slice line)
{
    return slice_head(line, slice_span(line, " \t"));
}

static bool at_marker(struct slice rest, const char *marker)
{
    return slice_starts_with(slice_skip(rest, indentation(rest).len), marker);
}

static bool at_last_end(struct slice rest)
{
    return slice_is(slice_trim(patch_take_line(&rest)), END) && !slice_contains(rest, END);
}

/*
 * Among an update's lines, an indented marker may be context from a file that quotes one. It is a
 * marker if it is indented as the update's own heading is, or if it ends the whole patch.
 */
static bool ends_lines(struct slice rest, const struct patch_file *file, struct slice indent)
{
    struct slice own = indentation(rest);

    if (!at_marker(rest, "***"))
        return !rest.len;
    return !own.len || file->action == PATCH_ADD || file->action == PATCH_DELETE ||
           (slice_equal(own, indent) && at_marker(rest, "*** ")) || at_last_end(rest);
}

static int take_path(struct patch_reader *reader, const char *heading, char **path)
{
    struct slice line = slice_trim(patch_peek_line(reader->rest));
    struct slice name = slice_trim(slice_skip(line, strlen(heading)));

    free(*path);
    *path = slice_to_string(name);
    if (!*path || !name.len)
        return patch_fail(reader, "needs a path");
    patch_take_line(&reader->rest);
    return 0;
}

static int parse_hunk(struct patch_reader *reader, struct patch_file *file, struct slice indent)
{
    struct patch_hunk hunk = {.anchors = reader->rest};
    struct patch_counts unused;

    /* Models also write a unified diff's numbers here. */
    while (patch_at(reader, "@@"))
        patch_parse_numbers(patch_take_line(&reader->rest), &hunk, &unused);
    hunk.anchors.len -= reader->rest.len;

    struct slice start = reader->rest;
    while (!ends_lines(reader->rest, file, indent) && !patch_at(reader, "@@")) {
        if (!patch_is_body_line(patch_peek_line(reader->rest)))
            return patch_fail(reader, "must start with ' ', '-' or '+'");
        if (file->action == PATCH_ADD && (patch_at(reader, " ") || patch_at(reader, "-")))
            return patch_fail(reader, "is in a new file, so it must start with '+'");
        patch_take_line(&reader->rest);
    }
    hunk.body = patch_body_between(start, reader->rest);
    hunk.at_end = at_marker(reader->rest, END_OF_FILE);
    if (hunk.at_end)
        patch_take_line(&reader->rest);
    return slice_trim(hunk.body).len ? patch_add_hunk(reader, file, hunk) : 0;
}

static int parse_file(struct patch_reader *reader, const char *heading, enum patch_action action)
{
    struct slice indent = indentation(reader->rest);
    struct patch_file *file;

    int r = patch_add_file(reader, &file) ?: take_path(reader, heading, &file->old_path);
    if (r < 0)
        return r;
    file->action = action;
    file->new_path = xstrdup(file->old_path);
    if (action == PATCH_UPDATE && at_marker(reader->rest, MOVE)) {
        file->action = PATCH_RENAME;
        r = take_path(reader, MOVE, &file->new_path);
    }
    while (r == 0 &&
           (!ends_lines(reader->rest, file, indent) || at_marker(reader->rest, END_OF_FILE)))
        r = parse_hunk(reader, file, indent);
    if (r == 0 && file->action == PATCH_UPDATE && !file->hunk_count)
        return error_set(reader->err, EINVAL, "the patch has no lines for %s", file->old_path);
    return r;
}

/* How far all is indented from the first file's heading to the end marker. */
static size_t common_indentation(struct slice rest)
{
    size_t common = SIZE_MAX;

    while (rest.len && (!at_marker(rest, "*** ") || at_marker(rest, BEGIN)))
        patch_take_line(&rest);
    while (rest.len && !at_last_end(rest)) {
        struct slice line = patch_take_line(&rest);

        if (slice_trim(line).len)
            common = MIN(common, indentation(line).len);
    }
    return common == SIZE_MAX ? 0 : common;
}

/* As from a string in a program, or a list in Markdown. */
static int unindent(struct patch_reader *reader)
{
    struct buf *out = &reader->patch->unindented;
    size_t common = common_indentation(reader->rest);
    struct slice line;

    if (!common)
        return 0;
    while (slice_split(&reader->rest, '\n', &line)) {
        buf_append(out, slice_skip(line, MIN(common, indentation(line).len)));
        buf_putc(out, '\n');
    }
    reader->text = reader->rest = buf_slice(out);
    return buf_check(out, "the patch", reader->err);
}

int patch_parse_envelope(struct patch_reader *reader)
{
    bool begun = false, ended = false;
    int r = unindent(reader);

    while (r == 0 && reader->rest.len) {
        if (at_marker(reader->rest, "*** Update File:")) {
            r = parse_file(reader, "*** Update File:", PATCH_UPDATE);
        } else if (at_marker(reader->rest, "*** Add File:")) {
            r = parse_file(reader, "*** Add File:", PATCH_ADD);
        } else if (at_marker(reader->rest, "*** Delete File:")) {
            r = parse_file(reader, "*** Delete File:", PATCH_DELETE);
        } else if (at_marker(reader->rest, BEGIN) || at_marker(reader->rest, END)) {
            ended = at_marker(reader->rest, END);
            begun |= !ended;
            patch_take_line(&reader->rest);
        } else if (at_marker(reader->rest, "***") ||
                   (begun && !ended && slice_trim(patch_peek_line(reader->rest)).len)) {
            r = patch_fail(reader, "should be \"*** Update File:\", \"*** Add File:\" or "
                                   "\"*** Delete File:\" and a path");
        } else {
            patch_take_line(&reader->rest);
        }
    }
    if (r == 0 && begun && !ended)
        return error_set(reader->err, EINVAL,
                         "the patch has no \"*** End Patch\", so it may have been cut short");
    return r;
}
