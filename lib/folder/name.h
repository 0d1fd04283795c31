/* Which paths and links may be made in a folder. Only text is judged. */
#pragma once

#include "lib/base/slice.h"

/* Relative, and with no component that is empty, "." or "..". */
bool name_is_below(const char *path);

/*
 * The path as the most lenient file system would read it, for the caller to free: in lower case,
 * without what macOS or Windows passes over, and with a backslash as a slash.
 */
char *name_fold(const char *path);

/* Whether a component is ".git" on any file system. */
bool name_is_in_git(const char *path);

/* Whether a link at `path` leads to somewhere in the same folder, and not into a ".git". */
bool name_link_stays_inside(const char *path, const char *target);
