/* Keeps the agent running, on a socket that outlives it. Its jobs end when it does. */
#pragma once

#include "lib/base/error.h"

int agent_listen(struct error *err);
void agent_start(void);

/* From now on the agent is not restarted, and its jobs are left to the shutdown. */
void agent_release(void);
