/* The glob of file_list and file_search. The fields are a glob and a path. */
#include "agent/files/ignore.h"
#include "agent/files/pattern.h"
#include "tests/fuzz/support/fuzz.h"

#include <limits.h>

static bool is_relative_path(struct slice path)
{
    return path.len && path.len < NAME_MAX && !slice_starts_with(path, "/") &&
           !slice_ends_with(path, "/") && !memmem(path.data, path.len, "//", 2);
}

static bool is_left_out(const struct ignore *rules, struct slice path, bool is_folder)
{
    AUTO_FREE char *absolute = xasprintf("/%.*s", (int)path.len, path.data);

    return ignore_matches(rules, slice_of(absolute), is_folder);
}

/* Neither of the short cuts may pass over a path that matches. */
void fuzz(struct slice input)
{
    const char *text = fuzz_string(fuzz_take_field(&input));
    struct slice path = slice_of(fuzz_string(input));
    CLEANUP(pattern_glob_release) struct pattern_glob glob = {0};
    CLEANUP(ignore_release) struct ignore rules = {0};
    struct error err;

    if (pattern_glob_parse(text, &glob, &err) < 0)
        return;
    pattern_glob_to_rules(&glob, &rules.rules);
    if (!pattern_glob_matches(&glob, path) || !is_relative_path(path))
        return;
    ensure(!is_left_out(&rules, path, false));
    for (size_t i = 0; i < path.len; i++) {
        if (path.data[i] == '/') {
            ensure(pattern_glob_enters(&glob, slice_head(path, i)));
            ensure(!is_left_out(&rules, slice_head(path, i), true));
        }
    }
}
