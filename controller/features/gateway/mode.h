/* A workspace's mode: its servers are fixed when it is made, or its assistant attaches them. */
#pragma once

#include "controller/workspace/workspace.h"

/* The names of its only servers, with commas, or "none"; NULL if its assistant attaches them. */
const char *mode_static_servers(const struct workspace *workspace);

/* These are the feature's hooks. */
int mode_load(struct error *err);
int mode_plan(cJSON *arguments, const struct workspace *existing, const struct principal *principal,
              struct error *err);
int mode_record(struct workspace *workspace, const cJSON *arguments, struct error *err);
void mode_describe(const struct workspace *workspace, enum view view, cJSON *status);
