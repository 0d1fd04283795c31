/* `berth doctor` reads every piece of every store, and checks it against its hash. */
#pragma once

#include "lib/json/json.h"

/* The feature's `check`. */
void verify_checkpoints(cJSON *findings);
