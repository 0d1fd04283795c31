/* A workspace's mode: its servers are fixed when it is made, or its assistant attaches them. */
#pragma once

#include "controller/base/record.h"
#include "lib/json/json.h"

/* Adds `mcp` to a workspace's status, if there is anything to say. */
void gateway_describe(const struct record *record, cJSON *status);

/* Sets a new workspace's mode from workspace_create's `static_mcp`, which may be NULL. */
int gateway_choose_mode(struct record *record, const cJSON *names, struct error *err);

/* Whether a static server of a new workspace was named by the owner, and not by an assistant. */
bool gateway_is_owners_choice(const struct record *record, const char *server);
