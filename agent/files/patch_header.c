/* What a unified diff says of a file before its hunks: its names, its mode, and what befalls it. */
#include "agent/files/patch_reader.h"
#include "lib/json/filename.h"

#include <sys/stat.h>
#include <time.h>

#define NO_FILE "/dev/null"
#define MODE_DIGITS 6
#define GIT_NAMES_BYTES_MAX (8 * (size_t)PATH_MAX)

/* How git's hash of an empty file starts, in SHA-1 and in SHA-256. */
#define EMPTY_SHA1 "e69de29"
#define EMPTY_SHA256 "473a0f4"

bool patch_at_names(struct slice rest)
{
    return slice_starts_with(patch_take_line(&rest), "--- ") && slice_starts_with(rest, "+++ ");
}

/* Git quotes an unusual name as C would. The result is spelled as a tool's argument is. */
static char *take_quoted(struct slice *text)
{
    static const char letters[] = "abfnrtv", codes[] = "\a\b\f\n\r\t\v";
    AUTO_BUF struct buf name = {0}, spelled = {0};

    for (*text = slice_skip(*text, 1); text->len && !slice_eat(text, "\"");) {
        bool escaped = text->len > 1 && slice_eat(text, "\\");
        char c = text->data[0];
        const char *letter = escaped && c ? strchr(letters, c) : NULL;

        if (escaped && c >= '0' && c <= '7')
            c = (char)patch_take_number(text, 8, 3);
        else
            *text = slice_skip(*text, 1);
        buf_putc(&name, *(letter ? &codes[letter - letters] : &c));
    }
    filename_escape(&spelled, buf_slice(&name));
    return slice_to_string(buf_slice(&spelled));
}

static void set_name(char **path, struct slice text)
{
    free(*path);
    *path = slice_starts_with(text, "\"") ? take_quoted(&text)
            : text.len                    ? slice_to_string(text)
                                          : NULL;
}

/* Takes a "--- " or "+++ " line. A tab ends its name, and may be followed by a timestamp. */
static struct slice take_name_line(struct slice *rest, char **path)
{
    struct slice line = slice_skip(patch_take_line(rest), strlen("--- ")), name = slice_trim(line);

    if (line.len && memchr(line.data, '\t', line.len))
        slice_split(&line, '\t', &name);
    else
        line = SLICE_NONE;
    set_name(path, name);
    return line;
}

/* What follows the first slash, or all of a name that has none. */
static struct slice without_prefix(struct slice name)
{
    const char *slash = name.len ? memchr(name.data, '/', name.len) : NULL;

    return slash ? slice_skip(name, (size_t)(slash - name.data) + 1) : name;
}

static bool same_but_for_prefix(struct slice a, struct slice b)
{
    return slice_equal(without_prefix(a), without_prefix(b));
}

bool patch_names_agree(struct slice rest)
{
    AUTO_FREE char *old = NULL, *new = NULL;

    take_name_line(&rest, &old);
    take_name_line(&rest, &new);
    return old && new &&
           (streq(old, NO_FILE) || streq(new, NO_FILE) ||
            same_but_for_prefix(slice_of(old), slice_of(new)));
}

/* With spaces in the names this line is ambiguous, unless they are the same, or repeated below. */
static void parse_git_names(struct patch_file *file, struct slice names)
{
    if (slice_starts_with(names, "\"")) {
        file->old_path = take_quoted(&names);
        set_name(&file->new_path, slice_trim(names));
        return;
    }
    for (size_t i = 0; i < names.len && names.len < GIT_NAMES_BYTES_MAX; i++) {
        struct slice old = slice_head(names, i), new = slice_skip(names, i + 1);

        if (names.data[i] == ' ' && same_but_for_prefix(old, new)) {
            set_name(&file->old_path, old);
            set_name(&file->new_path, new);
            return;
        }
    }
}

static void parse_index(struct patch_file *file, struct slice line)
{
    struct slice hashes = SLICE_NONE;

    slice_split(&line, ' ', &hashes);
    slice_split(&hashes, '.', &file->old_hash);
    file->new_hash = slice_skip(hashes, 1);
    file->generated = true;
    file->was_empty = slice_starts_with(file->old_hash, EMPTY_SHA1) ||
                      slice_starts_with(file->old_hash, EMPTY_SHA256);

    /* Of a mode that does not change, only the type matters. */
    mode_t type = (mode_t)patch_take_number(&line, 8, MODE_DIGITS) & S_IFMT;
    if (type && !S_ISREG(type))
        file->mode = type;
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
        file->mode = (mode_t)patch_take_number(&line, 8, MODE_DIGITS);
    } else if (slice_eat(&line, "deleted file mode ")) {
        file->action = PATCH_DELETE;
    } else if (slice_eat(&line, "new mode ")) {
        file->mode = (mode_t)patch_take_number(&line, 8, MODE_DIGITS);
    } else if (slice_eat(&line, "index ")) {
        parse_index(file, line);
    } else {
        return slice_starts_with(line, "old mode ") || slice_starts_with(line, "similarity ") ||
               slice_starts_with(line, "dissimilarity ");
    }
    return true;
}

/* diff -N dates an absent file at the start of 1970, in its own time zone. */
static bool is_epoch(struct slice stamp)
{
    char text[sizeof("1970-01-01 00:00:00.000000000 +0000")];
    struct tm time = {0};

    if (!slice_copy(stamp, text, sizeof(text)))
        return false;
    const char *zone = strptime(text, "%F %T", &time);
    if (!zone || !strptime(zone + strspn(zone, ".0"), " %z", &time))
        return false;
    long offset = time.tm_gmtoff;
    return timegm(&time) == offset;
}

/* A file that is there may have that date too, so the first hunk must agree. */
static void read_stamps(struct patch_file *file, struct slice old, struct slice new,
                        struct slice hunk_line)
{
    struct patch_hunk hunk = {0};
    struct patch_counts counts;

    file->generated |= old.len && new.len;
    if (is_epoch(old) == is_epoch(new) || !patch_parse_numbers(hunk_line, &hunk, &counts) ||
        hunk.old_line)
        return;
    if (is_epoch(old) ? !counts.old_lines : !counts.new_lines)
        file->action = is_epoch(old) ? PATCH_ADD : PATCH_DELETE;
}

static void drop_prefix(char *path)
{
    struct slice inner = without_prefix(slice_of(path));

    memmove(path, inner.data, inner.len + 1);
}

static bool has_prefix(const char *path, const char *letters)
{
    return path[0] && strchr(letters, path[0]) && path[1] == '/';
}

static bool is_absent_or(const char *path, const char *expected)
{
    return streq(path, NO_FILE) || streq(path, expected);
}

/* `first` has the names from git's first line, which shows its prefixes whatever they are. */
static bool has_prefixes(const struct patch_file *file, const struct patch_file *first)
{
    const char *old = file->old_path, *new = file->new_path;

    if (first->old_path && first->new_path &&
        same_but_for_prefix(slice_of(first->old_path), slice_of(first->new_path)) &&
        is_absent_or(old, first->old_path) && is_absent_or(new, first->new_path))
        return !streq(first->old_path, first->new_path);
    return (streq(old, NO_FILE) || has_prefix(old, file->git ? "acio1" : "a")) &&
           (streq(new, NO_FILE) || has_prefix(new, file->git ? "biwo2" : "b")) && *old != *new;
}

/* In a repository, "~" is a name like any other. */
static void keep_relative(char **path)
{
    if (streq(*path, "~") || slice_starts_with(slice_of(*path), "~/")) {
        AUTO_FREE char *bare = *path;

        *path = xasprintf("./%s", bare);
    }
}

static void settle_names(struct patch_file *file, const struct patch_file *first)
{
    bool moved = file->action == PATCH_RENAME || file->action == PATCH_COPY;
    bool added = streq(file->old_path, NO_FILE), deleted = streq(file->new_path, NO_FILE);
    bool prefixed = !moved && has_prefixes(file, first);

    if (added || deleted) {
        char **absent = added ? &file->old_path : &file->new_path;

        free(*absent);
        *absent = xstrdup(added ? file->new_path : file->old_path);
        file->action = added ? PATCH_ADD : PATCH_DELETE;
    }
    if (prefixed) {
        drop_prefix(file->old_path);
        drop_prefix(file->new_path);
    }
    if (prefixed || file->git) {
        keep_relative(&file->old_path);
        keep_relative(&file->new_path);
    }
}

static void names_release(struct patch_file *file)
{
    free(file->old_path);
    free(file->new_path);
}

int patch_parse_headers(struct patch_reader *reader, struct patch_file *file)
{
    CLEANUP(names_release) struct patch_file first = {0};
    struct slice line = patch_peek_line(reader->rest);

    file->git = slice_eat(&line, "diff --git ");
    if (file->git) {
        parse_git_names(&first, line);
        parse_git_names(file, line);
        do
            patch_take_line(&reader->rest);
        while (parse_git_header(file, patch_peek_line(reader->rest)));
    }
    bool named = patch_at_names(reader->rest);
    if (named && (file->action == PATCH_RENAME || file->action == PATCH_COPY)) {
        patch_take_line(&reader->rest);
        patch_take_line(&reader->rest);
    } else if (named) {
        struct slice old_stamp = take_name_line(&reader->rest, &file->old_path);
        struct slice new_stamp = take_name_line(&reader->rest, &file->new_path);

        read_stamps(file, old_stamp, new_stamp, patch_peek_line(reader->rest));
    }
    if (!file->old_path || !file->new_path)
        return patch_fail(reader, "follows a header that lacks a file's name");
    settle_names(file, &first);
    return patch_at(reader, "GIT binary patch") ? patch_parse_binary(reader, file) : 0;
}
