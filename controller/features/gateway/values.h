/*
 * The values that belong in a spec's placeholders, apart from it, so that the spec can be stored,
 * recorded and shown. They are an object of {value, plain} by placeholder. Each is kept like a
 * secret, but one that is `plain` is not a credential, and so is not masked.
 */
#pragma once

#include "lib/json/json.h"

void values_set(cJSON *values, const char *key, struct slice value, bool plain);

/* Moves every variable's and header's text to `values`, and credentials in arguments or the URL. */
void values_extract(cJSON *spec, cJSON *values);

/* A copy of `spec` for a person to read: plain values are in place, and credentials are not. */
cJSON *values_show(const cJSON *spec, const cJSON *values);
