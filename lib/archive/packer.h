/* The sending side of a transfer, on its thread: writes a tar archive into a pipe. */
#pragma once

#include "lib/archive/transfer.h"
#include "lib/io/thread_pipe.h"

#include <sys/stat.h>

/* Fails with -EPIPE only if the pipe was stopped. */
int packer_run(const struct transfer_source *source, struct thread_pipe *pipe,
               struct transfer_report *report, struct error *err);

/* The rest is for a source's `produce`, which begins with a file or folder named ".". */

struct packer_entry {
    const char *name;
    mode_t mode; /* with the type */
    int64_t size, modified;
    const char *symlink, *hardlink;

    /* For a file. Returns a count, 0 at the end, or fails by the error rule. */
    ssize_t (*read)(void *context, void *data, size_t size, struct error *err);
    void *context;
};

/* An entry of another type, or past the limit, is reported as left out. */
int packer_add(struct packer *packer, const struct packer_entry *entry, struct error *err);
