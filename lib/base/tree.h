/*
 * Files and folders, named from an open folder as for openat. A link at the end of a path, or below
 * it, is never followed. These block, and an int is 0 or a negative errno.
 */
#pragma once

#include "lib/base/fs.h"

/* As renameat, but it replaces nothing: that is -EEXIST. */
int tree_rename_if_free(int from_folder, const char *from, int to_folder, const char *to);

/* As opendir, from an open folder. */
DIR *tree_open(int at, const char *path);

/* As readdir, without "." and "..". At the end, errno is 0 unless reading failed. */
const char *tree_next_name(DIR *dir);

/* Removes a file, or a folder with all that is in it. One that is missing is no error. */
int tree_remove(int at, const char *path);

struct tree {
    int at;
    const char *path;
};

enum tree_likeness {
    TREE_DIFFERENT, /* or unreadable */
    TREE_PART,      /* the second has all that the first has, and more */
    TREE_SAME,
};

/* By names, types and contents; and within a folder, by which files are executable. */
enum tree_likeness tree_compare(struct tree part, struct tree whole);

/* Moves into `to` whatever has no namesake there. */
int tree_move_missing(struct tree from, struct tree to);
