/*
 * Where audit entries are kept: <data>/audit.db.
 *
 * A call cannot wait for a commit, so an entry is first appended to a spool file, which costs one
 * write and outlives a killed controller. Within a second it is folded into the database.
 */
#pragma once

#include "lib/json/json.h"

int journal_open(struct error *err);
void journal_close(void);

/* Gives a new entry its `id`. Writing it again replaces it. */
void journal_write(cJSON *entry);

/* Returns once all that has been written is in the database, on disk. */
int journal_sync(struct error *err);

/*
 * Call before acting on a workstation's word. What is not yet folded has a limit, past which
 * entries are lost, so a workstation must never be able to reach it. See also room.h.
 */
int journal_wait_for_room(void);

/* Returns the number of the latest write, once that is past `sequence` or the wait has failed. */
int64_t journal_wait(int64_t sequence);

/* Queries what has been synced, as store_query does. Each row's `entry` column becomes the row. */
int journal_query(const char *sql, const cJSON *params, cJSON **entries, struct error *err);
