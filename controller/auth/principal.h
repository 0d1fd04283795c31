/* Who is making a request. Every transport of the controller gives its requests one of these. */
#pragma once

#include "lib/mcp/mcp.h"

#define WORKSPACE_NAME_MAX 64

struct principal {
    const char *via; /* "http", "stdio" or "cli" */
    bool is_owner;   /* a person at the command line, as opposed to an assistant */
    char confined_to[WORKSPACE_NAME_MAX + 1]; /* the only workspace that it may use, or "" */
};

static inline const struct principal *principal_of(const struct mcp_request *request)
{
    return request->exchange->context;
}
