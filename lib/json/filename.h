/*
 * File names in JSON. A name is any bytes but JSON holds only Unicode, so a byte that is not UTF-8
 * is written \xNN. Where a name really has such text, its backslash is written \x5c. Every name
 * therefore has a spelling that leads back to it, and nearly all are spelled as they are.
 */
#pragma once

#include "lib/json/json.h"

/* Both append to `out`. */
int filename_escape(struct buf *out, struct slice name);
int filename_unescape(struct buf *out, struct slice text);

cJSON *filename_json(struct slice name);
