/* The controller's HTTP listener: /healthz, the features' routes, and MCP at /mcp or /mcp/<token>.
 */
#pragma once

#include "lib/base/error.h"

/* Returns a socket that listens where the settings say. */
int http_server_listen(struct error *err);

/* The same, for the daemon, whose token it loads. The second serves that socket, in a fiber. */
int http_server_open(struct error *err);
void http_server_serve(void *fd);

/* Cancels the requests of the client that has this grant. */
void http_server_cancel_calls(const char *grant);

uint16_t http_server_port(void);

/* Where a client on this machine reaches MCP, without the token. For the caller to free. */
char *http_server_url(void);
