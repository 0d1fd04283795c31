/*
 * Files that are not ready for their names, of which a program that is killed must leave none.
 *
 * A new file is written with no name at all, so the kernel frees it. But only a rename replaces a
 * file, a folder cannot be nameless, and some file systems have no nameless files. For those there
 * are temporary names, ".berth-" and twelve digits. Each is noted elsewhere for as long as it is in
 * use, and the next program to start removes what the notes of dead ones point to.
 *
 * These functions block, and any thread may call them.
 */
#pragma once

#include "lib/base/error.h"

#include <sys/types.h>

#define TEMPORARY_NAME_SIZE 20

/* Zeroed is unused. */
struct temporary {
    char name[TEMPORARY_NAME_SIZE];
};

/* Call once, at start-up: tidies up after dead programs, and keeps this one's notes in `folder`. */
void temporary_start(const char *folder);

/* Returns a file with no name, or a negative errno: -EOPNOTSUPP if the file system has none. */
int temporary_open_unnamed(int at, const char *folder, mode_t mode);

/* Gives such a file a name. It replaces nothing: that is -EEXIST. */
int temporary_link(int fd, int at, const char *path);

/* Chooses a name in the folder, whose path is absolute. The caller makes the file or tree. */
void temporary_begin(struct temporary *temporary, const char *folder);

/* The same for a name that the file at `path` is moved to. After a kill, it is moved back. */
void temporary_begin_aside(struct temporary *temporary, const char *path);

/* Call once nothing has that name any more. */
void temporary_end(struct temporary *temporary);
