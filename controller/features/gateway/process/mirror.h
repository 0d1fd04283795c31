/* The headers in which the modern protocol repeats parts of a request, for proxies to read. */
#pragma once

#include "lib/json/json_text.h"

/* Adds one, in base64 if the value is not plain. */
void mirror_add(struct buf *headers, const char *name, struct slice value);

/* Fails if a tool's x-mcp-header annotations break the rules, which makes the tool unusable. */
int mirror_check(struct slice schema, struct error *err);

/* Adds an Mcp-Param header for each argument that a checked schema annotates. */
void mirror_arguments(struct buf *headers, struct slice schema, struct slice arguments);
