/* Describing workspaces, for assistants and for their owner. None of this starts one. */
#pragma once

#include "controller/workspace/workspace.h"

/* Adds what workspace_status reports of it. */
void status_describe(struct workspace *workspace, cJSON *status);

/* The entries of workspace_list. */
cJSON *status_list(const struct principal *principal, bool with_destroyed);

/* Returns how many, or an error if the agent does not say. */
int status_running_jobs(struct workspace *workspace, struct error *err);

/* Fails unless it is known that no job runs. `override` says how to go ahead all the same. */
int status_check_no_jobs(struct workspace *workspace, const char *override, struct error *err);

enum status_detail {
    STATUS_BRIEF, /* without the state of git, so it starts no process */
    STATUS_WHOLE,
};

/* The agent's own account. It is the workstation's word, so hostile. */
int status_ask(struct workspace *workspace, enum status_detail detail, cJSON **account,
               struct error *err);

/*
 * To each entry of a status_list, adds what the features say; and if it runs, `agentVersion`,
 * `memory`, `disk`, `jobs`, `services`, `docker` and `problems`. One that does not answer delays
 * the rest by little. `in_detail` adds `network`, `runningJobs` and `serviceStates`.
 */
void usage_add(cJSON *list, bool in_detail);
