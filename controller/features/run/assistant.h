/*
 * What `berth run` knows of an assistant: one JSON file, which is the owner's own in
 * <data>/assistants/ or else is built in. docs/guides/run.md describes its members.
 */
#pragma once

#include "lib/json/json.h"

/* Gives a definition whose members have been checked, and to which "name" has been added. */
int assistant_load(const char *name, cJSON **assistant, struct error *err);

/* The address of its API: that in the owner's environment, or the usual one, or NULL. */
const char *assistant_url(const cJSON *assistant);

/* The value of a variable of the owner's, unless it is empty. `name` may be NULL. */
const char *assistant_getenv(const char *name);
