/*
 * Who is making a request, and what they may do. Every request to the controller has a principal,
 * and every rule about tools and workspaces is here.
 */
#pragma once

#include "controller/base/record.h"
#include "lib/mcp/tool.h"

enum role {
    ROLE_WORKSTATION, /* a program inside, calling outward */
    ROLE_ASSISTANT,
    ROLE_OWNER, /* a person at the command line */
};

struct principal {
    enum role role;
    const char *via;                          /* "http", "stdio", "cli" or "workstation" */
    char confined_to[WORKSPACE_NAME_MAX + 1]; /* the only workspace that it may use, or "" */
};

static inline const struct principal *principal_of(const struct mcp_request *request)
{
    return request->exchange->context;
}

static inline bool principal_is_owner(const struct mcp_request *request)
{
    return principal_of(request)->role == ROLE_OWNER;
}

/* By the tool's `access` and `group`. One that it does not see does not exist for it. */
bool principal_sees_tool(const struct principal *principal, const struct tool *tool);

/* The gate, before any tool runs: that, and the tool's `enabled_by`. */
int principal_check_tool(const struct principal *principal, const struct tool *tool,
                         struct error *err);

bool principal_sees_workspace(const struct principal *principal, const struct record *record);

/* Whether it may follow a job in the controller that `starter` began. */
bool principal_sees_job_of(const struct principal *principal, const struct principal *starter);

/* For one that asks for a workspace which it does not see. */
int principal_refuse_workspace(const struct principal *principal, struct error *err);
