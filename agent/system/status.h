/* The machine's part of workspace_status. It asks init, so it never wakes dockerd. */
#pragma once

#include "lib/json/json.h"

/* Adds `docker`, `services`, `memory`, `disk` and `degraded`. Runs in a fiber. */
void status_add_machine(cJSON *status);
