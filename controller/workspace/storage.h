/*
 * A workspace's folders, on any back end. They are made when it is new or the owner asks, and
 * never otherwise: an empty folder in place of a missing one would hide the loss.
 */
#pragma once

#include "controller/base/record.h"

/* Fails with -ENODATA if any is missing, and says which, where it should be, and what to do. */
int storage_check(const struct record *record, struct error *err);

/* For a reply that would let the files pass for kept: sets `key` if they are missing. */
void storage_report_missing(const struct record *record, cJSON *reply, const char *key);

/* Makes the record forget its systems if their folder is missing. */
int storage_forget_lost_systems(struct record *record, struct error *err);

/* Makes those that are missing, empty. */
int storage_make(const struct record *record, struct error *err);

/* Gives the files to the user that the record's profile runs as. No runtime may be running. */
int storage_chown(const struct record *record, struct error *err);
