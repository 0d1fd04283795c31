/*
 * Keeps strangers from holding the HTTP server's memory and descriptors.
 *
 * evhttp reads a whole request before it shows us any of it, so the gate watches each connection's
 * bytes on their way in. Until a request has shown the token, it has a few seconds, a few
 * kilobytes, and a place among a bounded number. That holds for each request, since a tunnel sends
 * everyone's over the same connections. The gate only sets limits: it lets nobody in.
 */
#pragma once

#include "lib/io/budget.h"

#include <event2/http.h>

#define HTTP_NO_TOKEN_MESSAGE                                                                      \
    "the token is missing or wrong; send it as \"Authorization: Bearer TOKEN\" or use "            \
    "/mcp/TOKEN. `berth status` shows it"

void gate_install(struct evhttp *http);

/* Call with each request, before answering it. A stranger's connection ends with the answer. */
void gate_note_request(struct evhttp_request *request, bool has_token);

/* What pays for a large request's body, for a handler that may outlast the connection. */
struct budget_share gate_take_share(struct evhttp_request *request);

/* In place of evhttp_connection_set_closecb, which the gate has taken. NULL removes it. */
void gate_on_close(struct evhttp_connection *connection, void (*closed)(void *context),
                   void *context);
