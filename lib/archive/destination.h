/*
 * Makes files, folders and links below one folder, and nowhere else. These functions block.
 *
 * Every step is one name in an open folder, with links never followed, so nothing that is already
 * there, or that is swapped in meanwhile, can lead outside. Libarchive's own extraction works by
 * path from the current directory and changes the umask, which threads cannot share.
 *
 * All return 0 or a negative errno.
 */
#pragma once

#include "lib/archive/transfer.h"
#include "lib/base/temporary.h"

#include <limits.h>
#include <sys/stat.h>

#define DESTINATION_DEPTH_MAX 128

struct destination_folder {
    int fd;
    char *name;      /* as it was asked for */
    size_t path_len; /* of its real path */
    bool made;
    time_t modified; /* for a folder that we made, once we leave it; 0 for now */
};

/* Set the first two, and zero the rest. */
struct destination {
    enum transfer_conflict on_conflict;
    struct transfer_report *report; /* told of each file and link that has its final path */

    struct destination_folder folders[DESTINATION_DEPTH_MAX + 1];
    size_t depth;    /* folders[depth - 1] is the current one */
    struct buf path; /* its real path, and after a name has been made, that name's */
    int64_t folders_made;
    struct temporary staged; /* the name of folders[1], if that is filled out of sight */
    bool lost_folder;        /* such a folder could not be given its name */
    void *kept_inodes;       /* for tsearch */
};

int destination_open(struct destination *destination, const char *root);

/* Removes a numbered folder that destination_enter has not left. Any other keeps what it has. */
void destination_close(struct destination *destination);

/*
 * Makes `names` below the root the current folder. Any that is missing is made, the last with
 * `mode` and `modified`. -ENOTDIR means that something else is in the way.
 */
int destination_enter(struct destination *destination, char *const *names, size_t count,
                      mode_t mode, time_t modified);

/* A file that is being written in the current folder. Unless it is finished, it is removed. */
struct destination_file {
    struct destination *destination;
    const char *name;
    int fd;
    bool has_name;              /* it is unfinished, but has its own name, in a staged folder */
    struct temporary temporary; /* where a file cannot be nameless */
};

int destination_create(struct destination *destination, const char *name, mode_t mode,
                       struct destination_file *file);
int destination_finish(struct destination_file *file, int64_t size, time_t modified);
void destination_file_release(struct destination_file *file);

int destination_symlink(struct destination *destination, const char *name, const char *target);

/* `source` must be a regular file, named from the root. -ESTALE means that it was kept. */
int destination_hardlink(struct destination *destination, const char *name, char *const *source,
                         size_t count);
