/*
 * The agent's two parts in a save: it lists the suspects, and then sends the contents that the
 * controller asks for. It keeps no list of files itself. Both return 0 or a negative errno.
 */
#pragma once

#include "agent/checkpoints/cursor.h"
#include "agent/checkpoints/suspects.h"

struct sending {
    struct frame_link link;
    struct cursor cursor;
    int64_t max_file_bytes;
    bool overtaken; /* a call has been let run, although this save has not ended */
};

/* listing.c */
extern size_t sending_tree_size; /* the entries of the last listing of everything */
int sending_list(struct sending *sending, const struct suspects *suspects);

/* contents.c. It ends when the controller has the checkpoint on disk, and gives its number. */
int sending_serve_contents(struct sending *sending, int64_t *checkpoint);

/* As cursor_describe, also judging whether the file is too large, and ENTRY_UNSURE. */
int sending_describe(const struct sending *sending, int folder, const char *name,
                     struct file_entry *entry);

/* Whether a failure is the agent's own, such as a lack of descriptors, and says nothing of a file.
 */
bool sending_must_stop(int error);
