/*
 * A list of packages as text: a version line, then a name on each line. People edit it too, so a
 * change leaves every other line as it is. Sets of packages are as in dpkg.h.
 */
#pragma once

#include "lib/json/json.h"

#define PACKAGE_LIST_MAX (1 * MIB)

/* Fails only for a later version. Lines that are no name go in `odd`, an array, if it is given. */
int package_list_parse(struct slice text, cJSON **packages, cJSON *odd, struct error *err);

/* Appends `text` to `out` with these added and removed. Empty text gets the opening lines. */
int package_list_edit(struct buf *out, struct slice text, const cJSON *added, const cJSON *removed,
                      struct error *err);

/* Those of `packages` that are not in `others`. */
cJSON *package_list_without(const cJSON *packages, const cJSON *others);
