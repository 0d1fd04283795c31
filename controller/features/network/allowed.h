/* The targets that are open to a workspace. Each is an object with a "target" and its "source". */
#pragma once

#include "controller/base/record.h"
#include "lib/base/buf.h"

#define SOURCE_SETTING "BERTH_ALLOW"
#define SOURCE_WORKSPACE "workspace"
#define SOURCE_PACKAGES "packages"
#define SOURCE_SECRET "secret"

extern char *allowed_setting;

/* Checks a value of that setting. */
int allowed_check(const char *list, struct error *err);

/* The setting's, and then the workspace's own. */
int allowed_list(const struct record *record, cJSON **entries, struct error *err);

bool allowed_has_packages(const cJSON *entries);

/* The same, and then the names in the set `packages` if it is there, and perhaps those of secrets.
 */
int allowed_list_in_full(const struct record *record, bool with_carried, cJSON **entries,
                         struct error *err);

/* These take an array of targets as the owner typed them, and change nothing if one is bad. */
int allowed_add(const struct record *record, const cJSON *typed, struct error *err);

/*
 * Removes each entry of the workspace's own that lies within one of them. `note` gets a line for
 * each other entry that keeps a part of one open.
 */
int allowed_remove(const struct record *record, const cJSON *typed, struct buf *note,
                   struct error *err);

/* Deletes the entries and the log of every workspace that no longer has a record. */
int allowed_tidy(struct error *err);
