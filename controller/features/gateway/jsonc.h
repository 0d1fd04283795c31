/* JSON as people and editors write it: with comments, trailing commas, or a byte order mark. */
#pragma once

#include "lib/json/json.h"

int jsonc_parse(struct slice text, cJSON **tree, struct error *err);

/* A file of that, in UTF-8 or in what its byte order mark announces. Errors name it. */
int jsonc_load(const char *path, size_t bytes_max, cJSON **tree, struct error *err);
