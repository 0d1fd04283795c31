/* Unified diffs, with or without git's headers, amid any prose. */
#include "agent/files/patch_reader.h"

#include <ctype.h>
#include <sys/stat.h>

/* What git format-patch puts after the last hunk: "-- " and its version. */
static bool at_signature(struct slice rest)
{
    return slice_is(patch_take_line(&rest), "-- ") && rest.len &&
           isdigit((unsigned char)rest.data[0]);
}

/* Where a hunk would end even if its counts are wrong. */
static bool ends_hunk(struct slice rest)
{
    return !rest.len || !patch_is_body_line(patch_peek_line(rest)) || patch_at_names(rest) ||
           at_signature(rest);
}

static bool at_header(struct slice rest)
{
    if (!patch_at_names(rest) || !patch_names_agree(rest))
        return false;
    patch_take_line(&rest);
    patch_take_line(&rest);
    return slice_starts_with(rest, "@@");
}

/*
 * Skips to where a hunk's counts say that it ends. False if its lines do not bear them out.
 *
 * A removed "-- x" before an added "++ y" looks like the next file's header, and only the counts
 * tell them apart. A program's are right. A model's may be too large, and run into a true header.
 */
static bool skip_counted(struct slice *rest, struct patch_counts left, bool generated)
{
    while (rest->len && (left.old_lines || left.new_lines || slice_starts_with(*rest, "\\ "))) {
        struct slice line = patch_peek_line(*rest);
        bool note = slice_starts_with(line, "\\");
        bool is_old = !note && !slice_starts_with(line, "+");
        bool is_new = !note && !slice_starts_with(line, "-");

        if (!patch_is_body_line(line) || is_old > left.old_lines || is_new > left.new_lines ||
            (!generated && at_header(*rest)))
            return false;
        left.old_lines -= is_old;
        left.new_lines -= is_new;
        patch_take_line(rest);
    }

    struct slice next = *rest;
    while (next.len && !patch_peek_line(next).len)
        patch_take_line(&next);

    /* Blank lines of context are lost when a patch's end is trimmed. */
    return left.old_lines == left.new_lines && ends_hunk(next);
}

static int parse_hunk(struct patch_reader *reader, struct patch_file *file)
{
    if (patch_at(reader, "@@@ -"))
        return patch_fail(reader, "is from a merge's combined diff; compare with one parent");

    struct slice header = patch_take_line(&reader->rest), start = reader->rest;
    struct patch_hunk hunk = {0};
    struct patch_counts counts;

    if (!patch_parse_numbers(header, &hunk, &counts) ||
        !skip_counted(&reader->rest, counts, file->generated))
        for (reader->rest = start; !ends_hunk(reader->rest);)
            patch_take_line(&reader->rest);
    hunk.body = patch_body_between(start, reader->rest);
    return hunk.body.len ? patch_add_hunk(reader, file, hunk) : 0;
}

/* Prose may follow a hunk, but not more changes: those mean that a line has lost its prefix. */
static int skip_prose(struct patch_reader *reader)
{
    struct patch_reader first = *reader;
    bool closed = !reader->patch->count;

    for (; reader->rest.len; patch_take_line(&reader->rest)) {
        if (patch_at(reader, "diff --git ") || patch_at_names(reader->rest) ||
            patch_at(reader, "@@"))
            break;
        if (patch_at(reader, "GIT binary patch") || patch_at(reader, "Binary files "))
            return patch_fail(reader, "does not say how a binary file changes; make the patch with "
                                      "git diff --binary, or write that file with file_write");

        bool commit = patch_at(reader, "From ") || patch_at(reader, "commit ");
        reader->commits += commit;
        closed |= commit || patch_at(reader, "```") || at_signature(reader->rest);
        if (!closed && (patch_at(reader, "-") || patch_at(reader, "+")))
            return patch_fail(&first, "is not under a \"@@\" line, or lacks its ' ', '-' or '+'");
    }
    return 0;
}

static int check_files(const struct patch *patch, struct error *err)
{
    for (const struct patch_file *f = patch->files; f != patch->files + patch->count; f++) {
        if (f->action == PATCH_UPDATE && !f->hunk_count && !f->mode && !f->binary.lines.len)
            return error_set(err, EINVAL, "the patch has no hunk (\"@@\") for %s", f->new_path);
        if (f->mode & S_IFMT && !S_ISREG(f->mode) && !S_ISLNK(f->mode))
            return error_set(err, EINVAL, "%s is a submodule; change it with git", f->new_path);
    }
    return 0;
}

int patch_parse_unified(struct patch_reader *reader)
{
    struct patch_file *file = NULL;
    int r = 0;

    while (r == 0 && (r = skip_prose(reader)) == 0 && reader->rest.len) {
        if (!patch_at(reader, "@@"))
            r = patch_add_file(reader, &file) ?: patch_parse_headers(reader, file);
        else if (file && !file->binary.lines.len)
            r = parse_hunk(reader, file);
        else
            r = patch_fail(reader, "needs \"--- a/PATH\" and \"+++ b/PATH\" before it");
    }
    return r < 0 || !file ? r : check_files(reader->patch, reader->err);
}
