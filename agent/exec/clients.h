/*
 * Which of the controller's clients began each job, so that revoking one stops its commands. A job
 * belongs to the call in whose fiber it is opened, so no tool has to say so.
 */
#pragma once

#include "agent/exec/job.h"
#include "lib/mcp/mcp.h"

struct client_call {
    struct slice client; /* JSON text; empty for a client with no grant */
    struct fiber *fiber;
    LIST_ENTRY(client_call) link;
};

void clients_begin_call(struct client_call *call, const struct mcp_request *request);
void clients_end_call(struct client_call *call);
void clients_note_new_job(struct job *job);

/* berth/revoke: cancels that client's calls, and stops its commands and what they left running. */
int clients_handle_revoke(struct mcp_request *request, struct error *err);
