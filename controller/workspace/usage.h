/* What running workstations are doing, for their owner. Asking starts none and keeps none up. */
#pragma once

#include "controller/workspace/workspace.h"

/*
 * To each entry of a status_list, adds `ports`; and if it runs, `agentVersion`, `memory`, `disk`,
 * `jobs`, `services`, `docker` and `problems`. One that does not answer delays the rest by little.
 */
void usage_add(cJSON *list);
