/* The agent's table of tools, built in, so that they can be listed with no workstation running. */
#pragma once

#include "lib/mcp/tool.h"

/* An agent's tool has no handler and no parameters here: the agent checks its arguments. */
struct agent_tool {
    struct tool tool;
    const cJSON *definition;   /* its entry in tools/list */
    const cJSON *newer_params; /* the `since` of each parameter that has one, by name */
    bool takes_job;            /* routed by job_id, not by workspace_id */
};

/* Ends with an entry that has no name. */
const struct agent_tool *agent_tools(void);
