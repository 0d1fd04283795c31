/* The inside of the fence (lib/protocol/fence.h). Nothing here is what holds it up. */
#pragma once

#include "lib/base/error.h"

/* In a container with no capabilities: waits until a helper has fenced it, if one is to come. */
int fence_await(struct error *err);

/* Behind berth-outer: sets up this end of the link, and the files that name its addresses. */
int fence_join(struct error *err);

/* The socket on which the agent learns of refusals, or -1. */
int fence_refusals(void);
