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

#define CLIENT_NAME_MAX 40
#define CLIENT_OWN_NAME_MARK "~" /* no grant's name has it */
#define CONFINED_TO_MAX 32

struct principal {
    enum role role;
    const char *via; /* "http", "stdio", "cli", "dashboard" or "workstation" */
    bool polls;      /* an owner who asks again and again, so that no reading is audited */

    /* The only workspaces that it may use, with commas between them; or "" for all. */
    char confined_to[CONFINED_TO_MAX * (WORKSPACE_NAME_MAX + 1)];

    /*
     * For a client with a grant (grant.h); otherwise "" and false. A bare `berth stdio` has only
     * `client`, for the audit trail: CLIENT_OWN_NAME_MARK and what its client calls itself.
     */
    char grant[GRANT_ID_SIZE], client[CLIENT_NAME_MAX + 1];
    bool read_only;
};

static inline const struct principal *principal_of(const struct mcp_request *request)
{
    return request->exchange->context;
}

static inline bool principal_is_owner(const struct mcp_request *request)
{
    return principal_of(request)->role == ROLE_OWNER;
}

/*
 * A client that the owner trusts with some workspaces and nothing else. `berth stdio --workspace`
 * is no such client: it is a program of the owner's, which could read the data folder.
 */
static inline bool principal_is_guest(const struct principal *principal)
{
    return *principal->grant && *principal->confined_to;
}

/* By the tool's `access` and `group`. One that it does not see does not exist for it. */
bool principal_sees_tool(const struct principal *principal, const struct tool *tool);

/* That, and whether the tool only reads, if the principal may only read. */
bool principal_is_offered(const struct principal *principal, const struct tool *tool);

/* The gate, before any tool runs: those, the tool's `enabled_by`, and the next one. */
int principal_check_tool(const struct principal *principal, const struct tool *tool,
                         struct error *err);
int principal_check_not_revoked(const struct principal *principal, struct error *err);

/* An image on the engine may be private, or hold another workspace's system. */
int principal_check_image(const struct principal *principal, const char *image, struct error *err);

/* A sandbox is seen only by the client that it was made for, and by the owner. */
bool principal_sees_workspace(const struct principal *principal, const struct record *record);
bool principal_has_sandboxes(const struct principal *principal);

/* Whether a workspace of that name would be one of its own. */
bool principal_is_given(const struct principal *principal, struct slice name);

/* The one workspace that it is confined to, or NULL. */
const char *principal_only_workspace(const struct principal *principal);

/* Whether it may follow a job in the controller that `starter` began. */
bool principal_sees_job_of(const struct principal *principal, const struct principal *starter);

/* For one that asks for a workspace which it does not see. */
int principal_refuse_workspace(const struct principal *principal, struct error *err);
