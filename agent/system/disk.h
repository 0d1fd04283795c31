/*
 * What the disk's watcher says (lib/protocol/disk.h), in words and figures. It enforces nothing.
 * With no watcher, the workspace is never full.
 */
#pragma once

#include "lib/json/json.h"

/* Makes sure that the watcher is awake. It does not wait. */
void disk_note_work(void);

/* The same; and if the workspace was full, waits a moment to learn whether room has been made. */
void disk_await_room(void);

enum disk_trouble {
    DISK_HAS_ROOM,
    DISK_IS_FULL,     /* as it was already */
    DISK_HAS_REFUSED, /* something, since the time in question */
};

/* Unless there is room, sets *words, for the caller to free. `since_ms` is of now_ms. */
enum disk_trouble disk_trouble(int64_t since_ms, char **words);

/* If a write may have failed with this errno for lack of room: why, for the caller to free. */
char *disk_explain(int error);

/* Whether a program's output ends with the words for such an errno. */
bool disk_is_blamed(struct slice output);

/* Adds `disk` to a status. Returns what is wrong, for the caller to free, or NULL. */
char *disk_describe(cJSON *status);
