/* What .gitignore files, and a repository's info/exclude, say of a path. These functions block. */
#pragma once

#include "lib/base/buf.h"

/* The rules of one folder, which outrank those of the folders around it. */
struct ignore {
    const struct ignore *outer;
    size_t folder_len;
    struct buf rules;
};

/* `folder` is absolute, with no slash at its end. `outer` may be NULL, and must outlive `level`. */
void ignore_read(struct ignore *level, const struct ignore *outer, const char *folder);
void ignore_release(struct ignore *level);

/* `path` is absolute, and directly in the level's folder. */
bool ignore_matches(const struct ignore *level, struct slice path, bool is_folder);
