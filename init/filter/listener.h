/* Takes the connections that the fence diverts, finds what each speaks, and passes or refuses it.
 */
#pragma once

#include "lib/io/fiber.h"

#include <netinet/in.h>

/* Listens on `own`. `to` is the agent, and only its address may dial, unless that is loopback. */
int listener_start(struct fiber_group *group, struct in_addr own, const struct sockaddr_in *to,
                   struct error *err);

/* Cuts each connection that the rules no longer allow. */
void listener_apply_rules(void);

/* Waits until there is no connection, and the rules have no use for the filter. */
int listener_await_retirement(void);
