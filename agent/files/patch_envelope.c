/* The "*** Begin Patch" form, whose hunks have no line numbers. */
#include "agent/files/patch_reader.h"

static int take_path(struct patch_reader *reader, const char *heading, char **path)
{
    struct slice name = slice_trim(slice_skip(patch_peek_line(reader->rest), strlen(heading)));

    free(*path);
    *path = slice_to_string(name);
    if (!*path || !name.len)
        return patch_fail(reader, "needs a path");
    patch_take_line(&reader->rest);
    return 0;
}

static int parse_hunk(struct patch_reader *reader, struct patch_file *file)
{
    struct patch_hunk hunk = {.anchors = reader->rest};

    while (patch_at(reader, "@@"))
        patch_take_line(&reader->rest);
    hunk.anchors.len -= reader->rest.len;

    struct slice start = reader->rest;
    while (reader->rest.len && patch_is_body_line(patch_peek_line(reader->rest))) {
        if (file->action == PATCH_ADD && (patch_at(reader, " ") || patch_at(reader, "-")))
            return patch_fail(reader, "is in a new file, so it must start with '+'");
        patch_take_line(&reader->rest);
    }
    if (reader->rest.len && !patch_at(reader, "@@") && !patch_at(reader, "***"))
        return patch_fail(reader, "must start with ' ', '-' or '+'");

    hunk.body = patch_body_between(start, reader->rest);
    hunk.at_end = patch_at(reader, "*** End of File");
    if (hunk.at_end)
        patch_take_line(&reader->rest);
    return hunk.body.len ? patch_add_hunk(reader, file, hunk) : 0;
}

static int parse_file(struct patch_reader *reader, const char *heading, enum patch_action action)
{
    struct patch_file *file;

    int r = patch_add_file(reader, &file) ?: take_path(reader, heading, &file->old_path);
    if (r < 0)
        return r;
    file->action = action;
    file->new_path = xstrdup(file->old_path);
    if (action == PATCH_UPDATE && patch_at(reader, "*** Move to:")) {
        file->action = PATCH_RENAME;
        r = take_path(reader, "*** Move to:", &file->new_path);
    }
    while (r == 0 && reader->rest.len &&
           (!patch_at(reader, "***") || patch_at(reader, "*** End of File")))
        r = parse_hunk(reader, file);
    if (r == 0 && file->action == PATCH_UPDATE && !file->hunk_count)
        return error_set(reader->err, EINVAL, "the patch has no lines for %s", file->old_path);
    return r;
}

int patch_parse_envelope(struct patch_reader *reader)
{
    bool begun = false, ended = false;
    int r = 0;

    while (r == 0 && reader->rest.len) {
        if (patch_at(reader, "*** Update File:")) {
            r = parse_file(reader, "*** Update File:", PATCH_UPDATE);
        } else if (patch_at(reader, "*** Add File:")) {
            r = parse_file(reader, "*** Add File:", PATCH_ADD);
        } else if (patch_at(reader, "*** Delete File:")) {
            r = parse_file(reader, "*** Delete File:", PATCH_DELETE);
        } else if (patch_at(reader, "*** Begin Patch") || patch_at(reader, "*** End Patch")) {
            ended = patch_at(reader, "*** End Patch");
            begun |= !ended;
            patch_take_line(&reader->rest);
        } else if (patch_at(reader, "***") ||
                   (begun && !ended && patch_peek_line(reader->rest).len)) {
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
