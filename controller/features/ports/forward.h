/*
 * One exposed port: a listener on the host, each of whose connections is a stream of the channel.
 * It holds no reference to its workspace, which may fall idle. Each connection holds one.
 */
#pragma once

#include "controller/features/ports/policy.h"
#include "lib/io/fiber.h"

struct forward {
    char *workspace_id;
    uint16_t port; /* inside */
    struct place place;
    int listener;  /* negative while the place cannot be had, which is then tried now and again */
    char *problem; /* why not */
    unsigned connections;

    int64_t starting_until;
    struct fiber_group server;
    TAILQ_ENTRY(forward) entry;
};

TAILQ_HEAD(forward_list, forward);
extern struct forward_list forwards; /* oldest first */

/* Takes `listener`, or with -1 opens one itself. */
struct forward *forward_start(const char *workspace_id, uint16_t port, const struct place *place,
                              int listener);

/* Ends its connections, which it waits for, and frees it. */
void forward_stop(struct forward *forward);
