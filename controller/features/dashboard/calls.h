/*
 * What the page may ask for. It speaks as the owner, through the gate that the command line goes
 * through, but has only the operations that it shows: none reveals or makes a token, or changes a
 * workspace's profile.
 */
#pragma once

#include "controller/auth/principal.h"
#include "controller/serve/http.h"

#define CALLS_PRINCIPAL ((struct principal){ROLE_OWNER, .via = "dashboard", .polls = true})

/* It has tools/call and berth/open. */
extern const struct mcp_server calls_server;

void calls_serve(struct http_incoming *request);
