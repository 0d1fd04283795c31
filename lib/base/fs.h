/* Whole-file operations on local files. These block, so large ones belong in fiber_offload. */
#pragma once

#include "lib/base/buf.h"

#include <dirent.h>
#include <glob.h>
#include <sys/types.h>

DEFINE_AUTO(DIR *, closedir)

/* Return 0 or a negative errno; -ENOBUFS when there is more than `out` may hold. */
int fd_read_all(int fd, struct buf *out);
int fd_write_all(int fd, struct slice bytes);

/* Returns a file in memory that holds `bytes`, to be read from its start; or a negative errno. */
int fd_holding(struct slice bytes);

/* Appends the file to `out`. */
int fs_read(const char *path, struct buf *out, struct error *err);

/* For a file that users keep: a missing one is empty, and a FIFO or a device is refused. */
int fs_read_optional(const char *path, struct buf *out, struct error *err);

/* As glob(3), for a pattern below a folder whose own name is taken literally. */
int fs_glob(const char *folder, const char *pattern, int flags, glob_t *found);

/* The folder of this program's executable, for the caller to free; NULL if it has been deleted. */
char *fs_own_folder(void);

/* Puts a file or a folder on the disk, with its name, so that it outlasts a power cut. */
int fs_sync(const char *path, struct error *err);

/* Replaces the file, atomically and durably. What a kill leaves is for temporary_start to remove.
 */
int fs_replace(const char *path, struct slice bytes, mode_t mode, struct error *err);

/* Writes to a file that exists, as the kernel's control files want. */
int fs_poke(const char *path, const char *text, struct error *err);

/* Makes a folder and any missing parents. */
int fs_mkdirs(const char *path, mode_t mode, struct error *err);
