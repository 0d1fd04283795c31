/*
 * What each path has been. A version is part of the checkpoints from `born` up to, but without,
 * `died`. Those that have not died are the workspace as it was last seen, and serve as its index.
 */
#pragma once

#include "controller/features/checkpoints/db.h"

#include <sys/stat.h>

#define VERSION_COLUMNS                                                                            \
    "id, born, died, mode, uid, gid, size, mtime, ctime, inode, links, unsaved, flags, path, "     \
    "content"

/* Zeroed is none. */
struct version {
    int64_t id, born, died;
    struct file_entry entry;
    struct slice content; /* a regular file's: see pieces.h */
    struct buf bytes;     /* what the slices lie in */
};

void version_release(struct version *version);
#define AUTO_VERSION CLEANUP(version_release)

/* These replace *version, with none if there is no such one. `rows` has VERSION_COLUMNS. */
bool version_next(struct db *db, sqlite3_stmt *rows, struct version *version);
bool version_load(struct db *db, int64_t id, struct version *version);
bool version_load_current(struct db *db, struct slice path, struct version *version);

/* Returns the id. */
int64_t version_insert(struct db *db, int64_t born, const struct file_entry *entry,
                       struct slice content);
void version_update(struct db *db, int64_t id, const struct file_entry *entry,
                    struct slice content);
void version_end(struct db *db, int64_t id, int64_t died);

/* Type, mode, owner, size, time and target: all that a user sees without reading it. */
bool entries_look_alike(const struct file_entry *a, const struct file_entry *b);

/* And it is the same inode, untouched since. */
bool entries_are_same_file(const struct file_entry *a, const struct file_entry *b);

/* Whether both are known to be alike in all that is restored. Either may be none. */
bool versions_are_equal(const struct version *a, const struct version *b);
bool versions_are_equal_but_for_time(const struct version *a, const struct version *b);

/* {path, why}, with the path cut to a length that a result can bear. */
cJSON *version_describe_lack(const struct file_entry *entry, const char *before_reason);
cJSON *version_short_path(const struct file_entry *entry);
const char *version_explain_lack(int64_t unsaved);
