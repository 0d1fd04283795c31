/*
 * Every tool of the controller runs as a job of its own, apart from the request that asked for it.
 * So a client that gives up or hangs up never leaves work half done, and a tool that is slow (a
 * pull, a clone, a task) needs nothing special: after 45 s its caller gets a jobId, and job_wait
 * later returns the tool's own result. Only job_stop, revoking its client and the controller's end
 * cancel one.
 */
#pragma once

#include "controller/auth/principal.h"
#include "lib/mcp/tool.h"

#define HOST_JOB_PREFIX "host-" /* of its id */

/* Answers a tools/call. The job takes the call's audit entry, and ends it with its real result. */
int host_job_run(const struct tool *tool, struct mcp_request *request, struct error *err);

/* The id of the job that a call of the controller's runs in. */
const char *host_job_id(const struct call *call);

/* Answers a call of job_wait, job_stop or job_input for such an id. */
int host_job_answer(const char *tool_name, const char *job_id, struct mcp_request *request,
                    struct error *err);

/* Answers with a RUN whose cause is "lost", and returns 0. */
int host_job_answer_lost(const char *job_id, const char *why, struct mcp_request *request);

/* Adds `controllerJobs`: those still running that no call is waiting for. */
void host_jobs_describe(const struct principal *principal, cJSON *status);

/* Cancels those of the client that has this grant. */
void host_jobs_cancel(const char *grant);

/* Frees the finished ones, once background_stop has ended the rest. */
void host_jobs_forget(void);
