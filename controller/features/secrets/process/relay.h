/*
 * One connection, between its two TLS layers: requests go to the host with keys in place of
 * placeholders, and replies come back masked. Heads and chunks are written afresh, so the host
 * reads a request as it was checked here. Requests take turns, but a body may flow each way at
 * once.
 */
#pragma once

#include "controller/features/secrets/process/masker.h"
#include "controller/features/secrets/process/message.h"
#include "lib/json/json.h"

/* Fill in the first part. */
struct relay {
    const char *host;
    uint16_t port;
    struct stream *client, *server;
    const char *failure; /* why there is no server: each request is told this instead */

    /*
     * Told of each request before it leaves with a key, as {method, path, secrets}; and of what is
     * refused, as {error}. It may wait.
     */
    void (*report)(struct relay *relay, const cJSON *event);

    cJSON *keys, *used; /* the second has those of the request that is in flight */
    struct mask_set masks;
    struct fiber_group directions;
    struct waitq answered;
    bool in_flight, is_sending; /* until its reply has ended, and until its own body has */
    bool is_head, is_old, wants_close, wants_websocket, is_websocket;
    bool is_whole; /* no reply was cut short */
};

/*
 * Takes `keys`: {placeholder, value} by name. If a request in flight has a value that is no longer
 * among them, the connection ends. Old values are still masked.
 */
void relay_set_keys(struct relay *relay, cJSON *keys);

/* Returns when the connection has ended, and whether it did so in good order. */
bool relay_run(struct relay *relay);

void relay_free(struct relay *relay);
