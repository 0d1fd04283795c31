/* Globs for relative paths. "**" spans folders; a pattern with no slash matches at any depth. */
#pragma once

#include "lib/base/buf.h"

/* As in .gitignore. */
bool pattern_match(struct slice pattern, struct slice path);

/*
 * A tool's argument, which may also have {a,b}, and a leading '!' to invert it. Brackets and braces
 * also stand for themselves, since folders have names such as [id] and {{name}}.
 */
struct pattern_glob {
    struct buf patterns; /* with the braces expanded, and a NUL after each */
    bool inverted;
};

/* NULL gives a glob that matches everything. Release it whether or not this succeeds. */
int pattern_glob_parse(const char *text, struct pattern_glob *glob, struct error *err);
void pattern_glob_release(struct pattern_glob *glob);

bool pattern_glob_matches(const struct pattern_glob *glob, struct slice path);

/* False if nothing in the folder can match. */
bool pattern_glob_enters(const struct pattern_glob *glob, struct slice folder);

/* Appends .gitignore rules that leave out most of what the glob does, and nothing that it matches.
 */
void pattern_glob_to_rules(const struct pattern_glob *glob, struct buf *rules);
