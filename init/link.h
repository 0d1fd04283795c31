/*
 * Init's end of the control socket (lib/protocol/control.h). Init queues nothing: each part
 * remembers whether its state is news, and the link asks for that whenever the socket has room.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/protocol/control.h"

/* Drops any earlier link. Returns the agent's end of a new one, which the caller closes. */
int link_open(void);

/* Tells every agent that a part is missing. Nothing is logged: stderr may be a command's. */
void link_report_degraded(const char *part, const struct error *why);

/* Tells the agent at once, so that it starts no command that would only be killed. */
void link_report_ending(void);

/* Sends what is news. The main loop calls it after each event. */
void link_flush(void);
