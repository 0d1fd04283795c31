/* What a request from inside must be, and what it becomes on its way to the host. */
#pragma once

#include "controller/features/secrets/process/message.h"
#include "lib/json/json.h"

/* Fails with -EPERM unless it is for the host and port that its connection was made to. */
int request_check(const struct message *request, const char *host, uint16_t port,
                  struct error *err);

bool request_wants_websocket(const struct message *request);

/*
 * Appends its head, with each placeholder in a header replaced. `keys` is {placeholder, value} by
 * name, and `used` gets a copy of those that were put in.
 */
int request_put_head(struct buf *out, const struct message *request, const cJSON *keys, cJSON *used,
                     struct error *err);
