/* One odd tool can make a client drop its whole list, so tools are made fit to be listed. */
#pragma once

#include "lib/json/json_text.h"

#define REPAIR_NAME_MAX 60

/*
 * `name` if every client accepts it. Otherwise a likeness that ends in a hash of it, and so depends
 * on nothing else. `server`, if not NULL, goes in front. For the caller to free.
 */
char *repair_name(const char *server, const char *name);

/* Appends a tool's input schema, mended where need be; or fails, saying why it cannot be. */
int repair_schema(struct buf *out, struct slice schema, struct error *err);
