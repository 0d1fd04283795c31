/* Reads and changes the files of either side, by asking lib/folder/side.h here or in the agent. */
#pragma once

#include "controller/features/folder/folder.h"
#include "controller/features/folder/snapshot.h"

enum place {
    IN_FOLDER,
    IN_WORKSPACE
};
extern const char *const place_names[];

/* Afterwards the store has the content of every file in the snapshot. */
int exchange_scan(const struct folder *folder, enum place place, const struct items *base,
                  struct snapshot *snapshot, struct error *err);

/* Gives one outcome for each of `changes`, whose contents are in the store. */
int exchange_write(const struct folder *folder, enum place place, const struct items *changes,
                   struct items *outcomes, struct error *err);

/* Both at once, so that each file is read only once: the folder goes into a new workspace. */
int exchange_first_copy(const struct folder *folder, struct snapshot *snapshot, struct error *err);
