#include "agent/exec/clients.h"

#include "agent/exec/process.h"
#include "agent/exec/table.h"
#include "lib/mcp/tool.h"

static LIST_HEAD(, client_call) calls;
static struct waitq call_ended;

void clients_begin_call(struct client_call *call, const struct mcp_request *request)
{
    call->client = json_member(request->meta, TOOL_CLIENT_KEY);
    call->fiber = fiber_self();
    LIST_INSERT_HEAD(&calls, call, link);
}

void clients_end_call(struct client_call *call)
{
    LIST_REMOVE(call, link);
    fiber_wake(&call_ended);
}

void clients_note_new_job(struct job *job)
{
    const struct client_call *call;

    LIST_FOREACH(call, &calls, link)
        if (call->fiber == fiber_self() && call->client.len)
            job->client = slice_to_string(call->client);
}

/* Returns whether there were any. */
static bool cancel_calls(struct slice client)
{
    const struct client_call *call;
    bool found = false;

    LIST_FOREACH(call, &calls, link)
        if (slice_equal(call->client, client)) {
            fiber_cancel(call->fiber);
            found = true;
        }
    return found;
}

static void stop_commands(struct slice client)
{
    struct job *job;

    TAILQ_FOREACH(job, &table_jobs, link) {
        if (job->kind != JOB_COMMAND || !job->client || !slice_is(client, job->client))
            continue;
        if (job->running && !job->note)
            job->note = xstrdup("The owner revoked the client that started this.");
        if (job->running || process_any_alive(job))
            job_signal(job, JOB_STOP);
    }
}

int clients_handle_revoke(struct mcp_request *request, struct error *err)
{
    struct slice client = json_member(request->params, TOOL_CLIENT_KEY);
    SCOPED_SHIELD();

    if (json_kind(client) != JSON_STRING)
        return mcp_fail(request, MCP_INVALID_PARAMS, err, "say which client");

    /* A call that is cancelled may yet start its command. */
    stop_commands(client);
    while (cancel_calls(client)) {
        fiber_wait(&call_ended);
        stop_commands(client);
    }
    return 0;
}
