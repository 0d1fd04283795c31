/* What a client is told of services, whether they run or are only stored. */
#pragma once

#include "lib/json/json.h"

/* {name, state, command}, and where they apply jobId, pid, readyPort, restarts, reason, note. */
cJSON *describe_service(const char *name);

/* An array of those, which ends with {notShown} if there are too many files. Runs in a fiber. */
cJSON *describe_services(void);
