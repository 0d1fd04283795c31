/*
 * The base: of each file, the latest version that both sides have taken in. Merges start from it.
 *
 * An undo may put the workspace back to before a sync, and a pull must not take that for a wish to
 * revert the owner's changes. So each sync begins a new base, and leaves its number among the
 * workspace's files, where an undo puts the older number back.
 */
#pragma once

#include "controller/features/folder/folder.h"

/* The one that fits the workspace as it is. If that is not known it is empty, so nothing is
 * replaced. */
int base_load(struct folder *folder, struct items *base, struct error *err);

/* In the place of the one that was loaded; or as a new one, once the workspace has been changed. */
int base_update(const struct folder *folder, const struct items *base, struct error *err);
int base_begin(struct folder *folder, const struct items *base, struct error *err);

/* Until *work is closed, an undo takes all changes as one: the files together with that number. */
int base_hold_together(const struct folder *folder, struct stream **work, struct error *err);
