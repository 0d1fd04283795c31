#include "agent/files/pattern.h"

#include <fnmatch.h>
#include <limits.h>

#define ALTERNATIVES_MAX 256
#define GLOB_BYTES_MAX PATH_MAX

/* Readers of globs differ on much else, but all take these as they are. */
#define PLAIN LETTERS_AND_DIGITS "._-+=@%~()"

typedef bool name_matcher(struct slice pattern, struct slice name);

static bool name_matches(struct slice pattern, struct slice name)
{
    char pattern_text[2 * NAME_MAX], name_text[NAME_MAX + 1];

    return slice_copy(pattern, pattern_text, sizeof(pattern_text)) &&
           slice_copy(name, name_text, sizeof(name_text)) &&
           fnmatch(pattern_text, name_text, 0) == 0;
}

/* The same, or with the brackets taken as they are. */
static bool glob_name_matches(struct slice pattern, struct slice name)
{
    AUTO_BUF struct buf literal = {0};

    if (name_matches(pattern, name))
        return true;
    if (!slice_contains(name, "["))
        return false;
    for (size_t i = 0; i < pattern.len; i++) {
        if (pattern.data[i] == '[' && (!i || pattern.data[i - 1] != '\\'))
            buf_putc(&literal, '\\');
        buf_putc(&literal, pattern.data[i]);
    }
    return name_matches(buf_slice(&literal), name);
}

static bool is_for_any_depth(struct slice pattern)
{
    return pattern.len && !memchr(pattern.data, '/', pattern.len);
}

static bool match_path(struct slice pattern, struct slice path, name_matcher *matches)
{
    /* Only the latest "**" ever has to take one more folder. */
    bool spanning = is_for_any_depth(pattern);
    struct slice after_span = pattern, unspanned = path, part, name;

    slice_eat(&pattern, "/");
    while (path.len) {
        bool more = slice_split(&pattern, '/', &part);

        if (more && slice_is(part, "**")) {
            if (!pattern.len)
                return true;
            spanning = true;
            after_span = pattern;
            unspanned = path;
        } else if (!more || !slice_split(&path, '/', &name) || !matches(part, name)) {
            if (!spanning)
                return false;
            slice_split(&unspanned, '/', &name);
            path = unspanned;
            pattern = after_span;
        }
    }
    return !pattern.len;
}

bool pattern_match(struct slice pattern, struct slice path)
{
    return match_path(pattern, path, name_matches);
}

/* Finds the first innermost pair of braces that are not escaped. */
static bool find_braces(struct slice text, size_t *open, size_t *close)
{
    *open = SIZE_MAX;
    for (size_t i = 0; i < text.len; i += 1 + (size_t)(text.data[i] == '\\')) {
        if (text.data[i] == '{')
            *open = i;
        *close = i;
        if (text.data[i] == '}' && *open != SIZE_MAX)
            return true;
    }
    return false;
}

/* False if the budget runs out. */
static bool expand(struct slice text, struct buf *patterns, size_t *budget)
{
    AUTO_BUF struct buf choices = {0};
    struct slice choice;
    size_t open, close;

    if (!find_braces(text, &open, &close)) {
        buf_add_string(patterns, text);
        return true;
    }
    struct slice inside = SLICE(text.data + open + 1, close - open - 1);
    buf_printf(&choices, "%.*s,", (int)inside.len, inside.data);
    if (!memchr(inside.data, ',', inside.len))
        buf_printf(&choices, "\\{%.*s\\},", (int)inside.len, inside.data);

    for (struct slice rest = buf_slice(&choices); slice_split(&rest, ',', &choice);) {
        AUTO_BUF struct buf expanded = {0};

        buf_append(&expanded, slice_head(text, open));
        buf_append(&expanded, choice);
        buf_append(&expanded, slice_skip(text, close + 1));
        if (!(*budget)-- || !expand(buf_slice(&expanded), patterns, budget))
            return false;
    }
    return true;
}

int pattern_glob_parse(const char *text, struct pattern_glob *glob, struct error *err)
{
    struct slice pattern = slice_of(text);
    size_t budget = ALTERNATIVES_MAX;

    *glob = (struct pattern_glob){.inverted = !text || slice_eat(&pattern, "!")};
    if (!pattern.len)
        return 0;
    if (pattern.len > GLOB_BYTES_MAX)
        return error_set(err, E2BIG, "a glob may be at most %d bytes long", GLOB_BYTES_MAX);
    if (slice_starts_with(pattern, "./"))
        pattern = slice_skip(pattern, 1);
    if (!expand(pattern, &glob->patterns, &budget))
        return error_set(err, E2BIG, "the glob's braces make over %d alternatives; use fewer",
                         ALTERNATIVES_MAX);
    if (strchr(text, '{'))
        buf_add_string(&glob->patterns, pattern);
    return 0;
}

void pattern_glob_release(struct pattern_glob *glob)
{
    buf_free(&glob->patterns);
}

bool pattern_glob_matches(const struct pattern_glob *glob, struct slice path)
{
    struct slice rest = buf_slice(&glob->patterns), pattern;

    while (slice_split(&rest, '\0', &pattern))
        if (match_path(pattern, path, glob_name_matches))
            return !glob->inverted;
    return glob->inverted;
}

static bool matches_some_in(struct slice pattern, struct slice folder)
{
    struct slice part, name;

    if (is_for_any_depth(pattern))
        return true;
    slice_eat(&pattern, "/");
    while (slice_split(&folder, '/', &name)) {
        if (!slice_split(&pattern, '/', &part))
            return false;
        if (slice_is(part, "**"))
            return true;
        if (!glob_name_matches(part, name))
            return false;
    }
    return pattern.len;
}

static bool matches_all_in(struct slice pattern, struct slice folder)
{
    AUTO_BUF struct buf child = {0};

    buf_append(&child, folder);
    buf_puts(&child, "/any");
    return slice_ends_with(pattern, "/**") &&
           match_path(pattern, buf_slice(&child), glob_name_matches);
}

bool pattern_glob_enters(const struct pattern_glob *glob, struct slice folder)
{
    struct slice rest = buf_slice(&glob->patterns), pattern;

    while (slice_split(&rest, '\0', &pattern))
        if ((glob->inverted ? matches_all_in : matches_some_in)(pattern, folder))
            return !glob->inverted;
    return glob->inverted;
}

/* Appends a pattern for one name that matches at least what `part` does, whoever reads it. */
static void append_widened(struct buf *out, struct slice part)
{
    while (part.len) {
        size_t plain = slice_span(part, PLAIN);
        size_t listed = slice_span(slice_skip(part, 1), LETTERS_AND_DIGITS);
        bool simple_class =
            part.data[0] == '[' && listed && slice_starts_with(slice_skip(part, 1 + listed), "]");

        if (plain) {
            buf_append(out, slice_head(part, plain));
            part = slice_skip(part, plain);
            continue;
        }
        if (!slice_ends_with(buf_slice(out), "*"))
            buf_putc(out, '*');
        /* Whether it is a class or stands for itself, it ends with one of these. */
        if (simple_class)
            buf_printf(out, "[]%.*s]", (int)listed, part.data + 1);
        else if (part.data[0] == '[')
            return;
        part = slice_skip(part, simple_class ? listed + 2 : 1);
    }
}

/* Lets in each folder on the way to a match, and the match. */
static void append_inclusions(struct buf *rules, struct slice pattern)
{
    AUTO_BUF struct buf rule = {0};
    struct slice part;

    buf_putc(&rule, '!');
    if (is_for_any_depth(pattern)) {
        buf_puts(rules, "!*/\n");
        buf_puts(&rule, "**");
    }
    slice_eat(&pattern, "/");
    while (slice_split(&pattern, '/', &part)) {
        buf_putc(&rule, '/');
        if (slice_is(part, "**"))
            buf_append(&rule, part);
        else
            append_widened(&rule, part);
        buf_append(rules, buf_slice(&rule));
        buf_puts(rules, pattern.len ? "/\n" : "\n");
    }
}

/* The glob is about files, so its rules leave out a folder only if they do all that is in it. */
static void append_exclusions(struct buf *rules, const struct pattern_glob *glob, bool of_folders)
{
    struct slice rest = buf_slice(&glob->patterns), pattern;

    while (slice_split(&rest, '\0', &pattern))
        if (slice_span(pattern, PLAIN "*/") == pattern.len &&
            slice_ends_with(pattern, "/**") == of_folders)
            buf_printf(rules, "%.*s\n", (int)pattern.len, pattern.data);
}

void pattern_glob_to_rules(const struct pattern_glob *glob, struct buf *rules)
{
    struct slice rest = buf_slice(&glob->patterns), pattern;

    if (!glob->inverted) {
        buf_puts(rules, "*\n");
        while (slice_split(&rest, '\0', &pattern))
            append_inclusions(rules, pattern);
    } else if (rest.len) {
        append_exclusions(rules, glob, false);
        buf_puts(rules, "!*/\n");
        append_exclusions(rules, glob, true);
    }
}
