/* The controller's HTTP listener: /healthz, and MCP at /mcp or /mcp/<token>. */
#pragma once

#include "lib/base/error.h"

/* Returns a socket that listens where the settings say. */
int http_server_listen(struct error *err);

/* The port is taken before the features start, and served only after. */
int http_server_open(struct error *err);
void http_server_close(void);
int http_server_start(struct error *err);
void http_server_stop(void);

uint16_t http_server_port(void);

/* Where a client on this machine reaches MCP, without the token. For the caller to free. */
char *http_server_url(void);
