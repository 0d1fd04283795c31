/*
 * Entries on the socket between the copier's two processes. Each is a header of a fixed size and
 * three runs of bytes. A file's content follows in chunks, or goes along as a descriptor.
 */
#pragma once

#include "init/copier/entry.h"

struct wire {
    struct sink sink; /* sends an entry */
    int socket;
};

struct wire wire_on(int socket);

/* Says that all has been sent. */
int wire_finish(struct wire *wire, struct error *err);

/*
 * Gives each entry to `sink`, until the other side has finished. Both this and sending fail with
 * -EPIPE if that has gone. Only the process with no privilege `takes_descriptors`.
 */
int wire_read_entries(struct wire *wire, bool takes_descriptors, struct sink *sink,
                      struct error *err);

/* Returns 0 or a negative errno: -EPIPE if there are too few bytes. */
int wire_read_exact(int fd, void *data, size_t size);
