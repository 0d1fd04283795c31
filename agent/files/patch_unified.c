/* Unified diffs, with or without git's headers, amid any prose. */
#include "agent/files/patch_reader.h"
#include "agent/files/text.h"

#include <ctype.h>
#include <sys/stat.h>

#define NO_FILE "/dev/null"
#define NUMBER_DIGITS_MAX 9

static bool at_names(struct slice rest)
{
    return slice_starts_with(patch_take_line(&rest), "--- ") && slice_starts_with(rest, "+++ ");
}

static size_t take_number(struct slice *text, unsigned base, size_t digits)
{
    size_t value = 0;

    for (; digits && text->len && (unsigned)(text->data[0] - '0') < base; digits--) {
        value = value * base + (size_t)(text->data[0] - '0');
        *text = slice_skip(*text, 1);
    }
    return value;
}

/* Git quotes an unusual name as C would. */
static char *take_quoted(struct slice *text)
{
    static const char letters[] = "abfnrtv", codes[] = "\a\b\f\n\r\t\v";
    AUTO_BUF struct buf name = {0};

    for (*text = slice_skip(*text, 1); text->len && !slice_eat(text, "\"");) {
        bool escaped = text->len > 1 && slice_eat(text, "\\");
        char c = text->data[0];
        const char *letter = escaped && c ? strchr(letters, c) : NULL;

        if (escaped && c >= '0' && c <= '7')
            c = (char)take_number(text, 8, 3);
        else
            *text = slice_skip(*text, 1);
        buf_putc(&name, *(letter ? &codes[letter - letters] : &c));
    }
    return slice_to_string(buf_slice(&name));
}

/* A tab sets off a timestamp. */
static void set_name(char **path, struct slice text)
{
    struct slice name = SLICE_NONE;

    free(*path);
    text = slice_trim(text);
    if (slice_starts_with(text, "\""))
        *path = take_quoted(&text);
    else
        *path = slice_split(&text, '\t', &name) ? slice_to_string(name) : NULL;
}

/* With spaces in the names this line is ambiguous, unless they are the same, or repeated below. */
static void parse_git_names(struct patch_file *file, struct slice names)
{
    if (slice_starts_with(names, "\"")) {
        file->old_path = take_quoted(&names);
    } else {
        set_name(&file->old_path, slice_head(names, names.len / 2));
        names = slice_skip(names, names.len / 2);
    }
    set_name(&file->new_path, names);
}

static void drop_front(char *path, size_t len)
{
    memmove(path, path + len, strlen(path + len) + 1);
}

static bool has_prefix(const char *path, const char *letters)
{
    return path[0] && strchr(letters, path[0]) && path[1] == '/';
}

/* Git's prefixes are a/ and b/, or with diff.mnemonicPrefix two others. */
static void settle_names(struct patch_file *file, bool git)
{
    const char *old_letters = git ? "acio1" : "a", *new_letters = git ? "biwo2" : "b";
    bool added = streq(file->old_path, NO_FILE), deleted = streq(file->new_path, NO_FILE);

    if ((added || has_prefix(file->old_path, old_letters)) &&
        (deleted || has_prefix(file->new_path, new_letters)) &&
        file->old_path[0] != file->new_path[0]) {
        drop_front(file->old_path, 2);
        drop_front(file->new_path, 2);
    }
    if (added || deleted) {
        char **absent = added ? &file->old_path : &file->new_path;

        free(*absent);
        *absent = xstrdup(added ? file->new_path : file->old_path);
        file->action = added ? PATCH_ADD : PATCH_DELETE;
    }
}

/* Returns whether the line is one of git's headers. */
static bool parse_git_header(struct patch_file *file, struct slice line)
{
    bool copy = slice_starts_with(line, "copy ");

    if (slice_eat(&line, "rename from ") || slice_eat(&line, "copy from ")) {
        file->action = copy ? PATCH_COPY : PATCH_RENAME;
        set_name(&file->old_path, line);
    } else if (slice_eat(&line, "rename to ") || slice_eat(&line, "copy to ")) {
        set_name(&file->new_path, line);
    } else if (slice_eat(&line, "new file mode ")) {
        file->action = PATCH_ADD;
        file->mode = (mode_t)take_number(&line, 8, 6);
    } else if (slice_eat(&line, "deleted file mode ")) {
        file->action = PATCH_DELETE;
    } else if (slice_eat(&line, "new mode ")) {
        file->mode = (mode_t)take_number(&line, 8, 6);
    } else if (slice_eat(&line, "index ")) {
        /* Of a mode that does not change, only the type matters. */
        file->mode = slice_ends_with(line, " 120000") ? S_IFLNK : file->mode;
    } else {
        return slice_starts_with(line, "old mode ") || slice_starts_with(line, "similarity ") ||
               slice_starts_with(line, "dissimilarity ");
    }
    return true;
}

static int parse_headers(struct patch_reader *reader, struct patch_file *file)
{
    struct slice line = patch_peek_line(reader->rest);
    bool git = slice_eat(&line, "diff --git ");

    if (git) {
        parse_git_names(file, line);
        do
            patch_take_line(&reader->rest);
        while (parse_git_header(file, patch_peek_line(reader->rest)));
    }
    bool moved = file->action == PATCH_RENAME || file->action == PATCH_COPY;
    if (at_names(reader->rest)) {
        struct slice old_name = patch_take_line(&reader->rest);
        struct slice new_name = patch_take_line(&reader->rest);

        if (!moved) {
            set_name(&file->old_path, slice_skip(old_name, strlen("--- ")));
            set_name(&file->new_path, slice_skip(new_name, strlen("+++ ")));
        }
    }
    if (!file->old_path || !file->new_path)
        return patch_fail(reader, "follows a header that lacks a file's name");
    if (!moved)
        settle_names(file, git);
    return 0;
}

static bool take_range(struct slice *line, const char *sign, size_t *start, size_t *count)
{
    *line = slice_trim(*line);
    if (!slice_eat(line, sign) || !line->len || !isdigit((unsigned char)line->data[0]))
        return false;
    *start = take_number(line, 10, NUMBER_DIGITS_MAX);
    *count = slice_eat(line, ",") ? take_number(line, 10, NUMBER_DIGITS_MAX) : 1;
    return true;
}

/* What git format-patch puts after the last hunk: "-- " and its version. */
static bool at_signature(struct slice rest)
{
    return slice_is(patch_take_line(&rest), "-- ") && rest.len &&
           isdigit((unsigned char)rest.data[0]);
}

/* Where a hunk would end even if its counts are wrong. */
static bool ends_hunk(struct slice rest)
{
    return !rest.len || !patch_is_body_line(patch_peek_line(rest)) || at_names(rest) ||
           at_signature(rest);
}

/* Where a hunk's counts say that it ends. False if its lines do not bear them out. */
static bool skip_counted(struct slice *rest, size_t old_count, size_t new_count)
{
    while (old_count || new_count || slice_starts_with(*rest, "\\ ")) {
        struct slice line = patch_peek_line(*rest);
        bool note = slice_starts_with(line, "\\");
        bool is_old = !note && !slice_starts_with(line, "+");
        bool is_new = !note && !slice_starts_with(line, "-");

        if (!rest->len || !patch_is_body_line(line) || is_old > old_count || is_new > new_count)
            return false;
        old_count -= is_old;
        new_count -= is_new;
        patch_take_line(rest);
    }
    return ends_hunk(*rest);
}

static struct slice skip_lines(struct slice rest, size_t count)
{
    return slice_skip(rest, text_skip_lines(rest, 0, count));
}

static int parse_hunk(struct patch_reader *reader, struct patch_file *file)
{
    struct slice header = slice_skip(patch_take_line(&reader->rest), strlen("@@"));
    struct slice start = reader->rest, counted = start;
    size_t old_start, old_count, new_start, new_count;
    struct patch_hunk hunk = {0};

    hunk.numbered = take_range(&header, "-", &old_start, &old_count) &&
                    take_range(&header, "+", &new_start, &new_count);
    if (hunk.numbered)
        hunk.old_line = old_start - (old_start && old_count);
    while (!ends_hunk(reader->rest))
        patch_take_line(&reader->rest);

    /* A removed "-- x" before an added "++ y" looks like a header, but has no "@@" after it. */
    if (hunk.numbered && at_names(reader->rest) &&
        !slice_starts_with(skip_lines(reader->rest, 2), "@@") &&
        skip_counted(&counted, old_count, new_count) && counted.len < reader->rest.len)
        reader->rest = counted;
    hunk.body = patch_body_between(start, reader->rest);
    return hunk.body.len ? patch_add_hunk(reader, file, hunk) : 0;
}

/* Prose may follow a hunk, but not more changes: those mean that a line has lost its prefix. */
static int skip_prose(struct patch_reader *reader)
{
    struct patch_reader first = *reader;
    bool closed = !reader->patch->count;

    for (; reader->rest.len; patch_take_line(&reader->rest)) {
        if (patch_at(reader, "diff --git ") || at_names(reader->rest) || patch_at(reader, "@@"))
            break;
        if (patch_at(reader, "GIT binary patch") || patch_at(reader, "Binary files "))
            return patch_fail(reader, "is for a binary file; write that with file_write, or run "
                                      "git apply with workspace_exec");
        closed |=
            patch_at(reader, "```") || patch_at(reader, "From ") || at_signature(reader->rest);
        if (!closed && (patch_at(reader, "-") || patch_at(reader, "+")))
            return patch_fail(&first, "is not under a \"@@\" line, or lacks its ' ', '-' or '+'");
    }
    return 0;
}

static int check_files(const struct patch *patch, struct error *err)
{
    for (const struct patch_file *f = patch->files; f != patch->files + patch->count; f++) {
        if (f->action == PATCH_UPDATE && !f->hunk_count && !f->mode)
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
            r = patch_add_file(reader, &file) ?: parse_headers(reader, file);
        else if (file)
            r = parse_hunk(reader, file);
        else
            r = patch_fail(reader, "needs \"--- a/PATH\" and \"+++ b/PATH\" before it");
    }
    return r < 0 || !file ? r : check_files(reader->patch, reader->err);
}
