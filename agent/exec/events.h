/*
 * berth/events: tells the controller of the commands that outlive their calls, for its audit trail
 * and so that it knows when a workstation is idle. Other commands cost it nothing.
 */
#pragma once

#include "agent/exec/job.h"
#include "lib/mcp/mcp.h"

/* Call when a call returns without having reported the job's end. */
void events_announce(struct job *job);
void events_note_end(struct job *job);

int events_handle(struct mcp_request *request, struct error *err);
