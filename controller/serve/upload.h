/* Makes evhttp read a large request only as far as lib/io/message_budget.h allows. */
#pragma once

#include "lib/io/budget.h"

struct bufferevent;
struct upload;

/* Call whenever a request has grown to `received` bytes. *upload starts as NULL. */
void upload_note(struct upload **upload, struct bufferevent *socket, size_t received);

/* Call when the request is whole, or its connection has closed. The caller releases the share. */
struct budget_share upload_end(struct upload **upload);
