/*
 * Waiting for a port to open, without taking an older listener for the one that is awaited. Any
 * newer one counts, whoever holds it: the server may have become a daemon, or be in a container.
 */
#pragma once

#include "agent/exec/listening.h"
#include "lib/json/json.h"

#include <netinet/in.h>

struct job;

/* Zeroed watches nothing. */
struct port_watch {
    uint16_t port;
    struct buf older; /* as from listening_list */
};

void port_watch_free(struct port_watch *watch);
void port_watch_copy(struct port_watch *to, const struct port_watch *from);

/* Call just before whatever should open the port. All that listens now is older. */
void port_watch_begin(struct port_watch *watch, uint16_t port);

/* For a job that has begun already: older is what a process from before it holds, outside it. */
void port_watch_begin_late(struct port_watch *watch, uint16_t port, const struct job *job);

enum port_state {
    PORT_CLOSED,
    PORT_TAKEN,     /* only by older listeners */
    PORT_PUBLISHED, /* by Docker, for a container whose server does not listen yet */
    PORT_OPEN,
};

enum port_state port_watch_state(const struct port_watch *watch);

/* If an older listener is still there, names it in the `note` of a reply. */
void port_watch_describe(const struct port_watch *watch, cJSON *reply);

struct proxy_target {
    char address[INET_ADDRSTRLEN];
    uint16_t port;
};

/* Whether a line from /proc/PID/cmdline is that of Docker's proxy for `port`; and where it leads.
 */
bool port_watch_parse_proxy(struct slice line, uint16_t port, struct proxy_target *target);
