/* The agent's end of the control socket (lib/protocol/control.h), with what init has last reported.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/protocol/control.h"

struct init_report {
    struct control_message docker;
    struct control_message *degraded;
    size_t degraded_count;
};

/* Owns `log`, which is -1 except in the first report of a run. It must not wait. */
typedef void init_link_observer(const struct control_message *service, int log);

/* Takes the socket that init passed, if it did, and follows it in a fiber. */
void init_link_start(init_link_observer *observer);

/* Waits for init's first full report. Fails if this agent is not init's. */
int init_link_await(struct error *err);

const struct init_report *init_link_report(void);

/* When it returns, the observer has seen what the request changed. `fd` may be -1. */
int init_link_request(const struct control_message *request, int fd, struct error *err);
