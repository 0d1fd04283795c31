/*
 * How the controller hands a connection to the injector (process/serve.c): as three sockets, in one
 * packet. Two lead to the client and the host. The third carries JSON objects, one on each line:
 *
 *   To the injector  First {host, port, identity}. Then the keys, {placeholder, value} by name, and
 *                    those again after each change.
 *   From it          {done} once such keys are in force, and the events of process/relay.h.
 */
#pragma once

#include "lib/io/stream.h"
#include "lib/json/json.h"

#define HANDOVER_DONE "done"

struct handover {
    int control, client, server;
};

void handover_close(struct handover *fds);

/* The sender keeps its copies. Both fail with -EPIPE once the peer has gone. */
int handover_send(int socket, const struct handover *fds);
int handover_receive(int socket, struct handover *fds);

int handover_write(struct stream *control, const cJSON *message);
int handover_read(struct stream *control, cJSON **message);
