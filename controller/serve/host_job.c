#include "controller/serve/host_job.h"

#include "controller/audit/audit.h"
#include "controller/base/background.h"
#include "lib/protocol/job_result.h"

#include <stdio.h>

#define EPOCH_DIGITS 6
#define RUNNING_MAX 256
#define FINISHED_KEPT_MAX 128
#define PROGRESS_MAX 1024

struct host_job {
    TAILQ_ENTRY(host_job) entry;
    char id[48];
    const struct tool *tool;

    /* The job's own copy of the request, which the tool answers. */
    struct principal principal;
    struct buf params;
    struct mcp_exchange exchange;
    struct mcp_request request;

    int64_t started_at;
    bool done;
    bool kept; /* its id may be known to someone */
    unsigned waiters;
    char progress[PROGRESS_MAX];
    struct waitq changed;
};

static TAILQ_HEAD(, host_job) jobs = TAILQ_HEAD_INITIALIZER(jobs);

static void forget(struct host_job *job)
{
    TAILQ_REMOVE(&jobs, job, entry);
    buf_free(&job->params);
    buf_free(&job->request.result);
    buf_free(&job->request.error_data);
    free(job);
}

/* Keeps the newest `kept` of the finished ones, and returns how many are running. */
static size_t evict(size_t kept)
{
    struct host_job *job, *next;
    size_t finished = 0, running = 0;

    TAILQ_FOREACH_SAFE(job, &jobs, entry, next) {
        running += !job->done;
        if (job->done && !job->waiters && (!job->kept || ++finished > kept))
            forget(job);
    }
    return running;
}

void host_jobs_forget(void)
{
    evict(0);
}

void host_jobs_cancel(const char *grant)
{
    const struct host_job *job;

    TAILQ_FOREACH(job, &jobs, entry)
        if (!job->done && job->request.fiber && streq(job->principal.grant, grant))
            fiber_cancel(job->request.fiber);
}

static void note_progress(struct mcp_exchange *exchange, struct slice notification)
{
    struct host_job *job = CONTAINER_OF(exchange, struct host_job, exchange);
    struct slice message = json_member(json_member(notification, "params"), "message");

    if (json_copy_string(message, job->progress, sizeof(job->progress)))
        fiber_wake(&job->changed);
}

static void run_job(void *argument)
{
    struct host_job *job = argument;
    struct error err;

    job->request.fiber = fiber_self();
    audit_started(&job->request, NULL);
    if (principal_check_not_revoked(&job->principal, &err) < 0)
        tool_refuse(&job->request, err.message);
    else
        tool_run(job->tool, &job->request);
    audit_end(&job->request, NULL);
    job->done = true;
    fiber_wake(&job->changed);
}

static struct host_job *job_new(const struct tool *tool, const struct mcp_request *request)
{
    static char epoch[EPOCH_DIGITS + 1];
    static unsigned long long count;
    struct host_job *job = NEW(struct host_job);

    if (!*epoch)
        random_hex(epoch, sizeof(epoch));
    snprintf(job->id, sizeof(job->id), HOST_JOB_PREFIX "%s-%llu", epoch, ++count);
    job->tool = tool;
    job->started_at = wall_ms();
    job->principal = *principal_of(request);
    buf_append(&job->params, request->params);
    job->exchange = (struct mcp_exchange){.context = &job->principal, .notify = note_progress};
    job->request = (struct mcp_request){.exchange = &job->exchange,
                                        .params = buf_slice(&job->params),
                                        .meta = slice_of("{\"progressToken\":1}"),
                                        .result = BUF_LIMITED(MCP_MESSAGE_MAX)};
    TAILQ_INSERT_HEAD(&jobs, job, entry);
    return job;
}

int host_job_answer_lost(const char *job_id, const char *why, struct mcp_request *request)
{
    AUTO_JSON cJSON *run = job_result_lost(job_id);

    json_set_string(run, "notice", why);
    tool_reply(request, run);
    return 0;
}

/* Negative `ms` waits for the end. */
static void await(struct host_job *job, struct mcp_request *request, int64_t ms)
{
    SCOPED_TIMEOUT(ms);

    job->waiters++;
    while (!job->done && fiber_wait(&job->changed) == 0)
        if (!job->done)
            mcp_progress(request, "%s", job->progress);
    job->waiters--;

    if (job->done) {
        buf_append(&request->result, buf_slice(&job->request.result));
        return;
    }
    AUTO_JSON cJSON *run = cJSON_CreateObject();
    job_result_write(&(struct job_result){.id = job->id,
                                          .running = true,
                                          .duration_ms = wall_ms() - job->started_at,
                                          .output = {slice_of(""), slice_of(job->progress)}},
                     run);
    json_set_format(run, "notice", "%s is still at work. job_wait returns its result.",
                    job->tool->name);
    tool_reply(request, run);
    job->kept = true;
}

int host_job_run(const struct tool *tool, struct mcp_request *request, struct error *err)
{
    if (evict(FINISHED_KEPT_MAX) >= RUNNING_MAX)
        return error_set(err, EBUSY,
                         "too many calls are at work in the controller; let some finish");

    struct host_job *job = job_new(tool, request);
    job->request.attachment = TAKE_PTR(request->attachment);
    background_start(run_job, job);
    await(job, request, principal_is_owner(request) ? -1 : TOOL_WAIT_SECONDS * 1000);
    if (job->done && !job->kept && !job->waiters)
        forget(job);
    return 0;
}

const char *host_job_id(const struct call *call)
{
    struct host_job *job = CONTAINER_OF(call->request, struct host_job, request);

    job->kept = true;
    return job->id;
}

int host_job_answer(const char *tool_name, const char *job_id, struct mcp_request *request,
                    struct error *err)
{
    struct slice arguments = json_member(request->params, "arguments");
    struct host_job *job;

    TAILQ_FOREACH(job, &jobs, entry)
        if (streq(job->id, job_id) && principal_sees_job_of(principal_of(request), &job->principal))
            break;
    if (!job)
        return host_job_answer_lost(job_id,
                                    "The controller has restarted or forgotten this job. "
                                    "workspace_status shows how far it got.",
                                    request);
    if (streq(tool_name, "job_input"))
        return error_set(err, EINVAL, "this job runs in the controller and takes no input");
    if (streq(tool_name, "job_stop") && !job->done && job->request.fiber)
        fiber_cancel(job->request.fiber);

    double seconds = tool_peek_number(arguments, "wait_seconds", TOOL_WAIT_SECONDS);
    await(job, request, (int64_t)(MIN(seconds, TOOL_WAIT_SECONDS_MAX) * 1000));
    return 0;
}

void host_jobs_describe(const struct principal *principal, cJSON *status)
{
    const struct host_job *job;

    TAILQ_FOREACH(job, &jobs, entry) {
        if (job->done || !job->kept || !principal_sees_job_of(principal, &job->principal))
            continue;
        cJSON *list =
            json_get(status, "controllerJobs") ?: cJSON_AddArrayToObject(status, "controllerJobs");
        JSON_SET(json_append_object(list), {"jobId", json_string(job->id)},
                 {"tool", json_string(job->tool->name)}, {"progress", json_string(job->progress)});
    }
}
