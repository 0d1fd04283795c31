/*
 * Files that a process has mapped for writing. Such a write raises no event until the mapping ends,
 * and need not change the file's times. But a process that has not run has written nothing, so
 * only the maps of those that have are read.
 */
#pragma once

#include "lib/protocol/checkpoint.h"

void mappings_start(void);
void mappings_stop(void);

/* Returns whether any file may have been written in this way since they were last taken. */
bool mappings_look(void);

/* Appends a FRAME_MAPPED for each of those. The second takes that back, after a failed save. */
void mappings_take(struct buf *frames);
void mappings_suspect_all(void);

/* Takes a line of a process's maps. Returns whether it is such a mapping. */
bool mappings_add(struct slice mapping);

bool mappings_include(int64_t inode);
