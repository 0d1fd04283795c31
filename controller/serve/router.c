#include "controller/serve/router.h"

#include "controller/audit/audit.h"
#include "controller/serve/host_job.h"
#include "controller/workspace/lifecycle.h"

/* An agent that is silent this long past the wait that the call asked for is given up on. */
#define SILENCE_GRACE_SECONDS 12
#define REACH_MS_MAX (TOOL_WAIT_SECONDS * 1000 - TOOL_WAIT_LEFT_MIN_MS)

static int64_t timeout_ms(struct slice arguments)
{
    double wait = tool_peek_number(arguments, "wait_seconds", 0);
    double timeout = tool_peek_number(arguments, "timeout_seconds", 0);
    double longest = MIN(MAX(MAX(wait, timeout), TOOL_WAIT_SECONDS), TOOL_WAIT_SECONDS_MAX);

    return (int64_t)((longest + SILENCE_GRACE_SECONDS) * 1000);
}

/* Reaching the agent counts towards an assistant's wait. The owner has no client that gives up. */
static int64_t spent_ms(const struct mcp_request *request, int64_t arrived)
{
    return principal_is_owner(request) ? 0 : now_ms() - arrived;
}

/* Passes on only what a tool's result may hold, so that an agent cannot speak for the protocol. */
static int take_result(struct slice result, struct buf *out, struct error *err)
{
    struct slice key, value, content = SLICE_NONE;
    bool failed = false;

    while (json_next(&result, &key, &value)) {
        if (json_string_is(key, "content"))
            content = value;
        failed |= json_string_is(key, "isError") && slice_is(value, "true");
    }
    if (json_kind(content) != JSON_ARRAY)
        return error_set(err, EPROTO,
                         "the workspace's agent is misbehaving: its reply is no result");
    buf_puts(out, "{\"content\":");
    buf_append(out, content);
    buf_puts(out, failed ? TOOL_FAILED_ENDING : "}");
    return 0;
}

/* The handshake has said what the agent knows, so it is sent no tool or argument beyond that. */
static int check_version(const struct workspace *workspace, const struct agent_tool *tool,
                         struct slice arguments, struct error *err)
{
    const cJSON *newer;

    int r = link_require(workspace, tool->tool.since, tool->tool.name, err);
    cJSON_ArrayForEach(newer, tool->newer_params)
        if (r == 0 && json_member(arguments, newer->string).len)
            r = link_require(workspace, newer->valueint, newer->string, err);
    return r;
}

static int forward(struct workspace *workspace, const struct agent_tool *tool,
                   struct mcp_request *request, int64_t arrived, struct error *err)
{
    AUTO_FREE char *notice = TAKE_PTR(workspace->notice);
    AUTO_BUF struct buf copy = {0}, params = {0}, result = {0};
    int64_t spent = spent_ms(request, arrived);
    const char *grant = principal_of(request)->grant;

    /* An agent may be older than the client, so it is not sent that client's own arguments. */
    struct slice arguments =
        json_member(tool_without_client_arguments(request->params, SLICE_NONE, &copy), "arguments");
    AUTO_JSON cJSON *meta =
        JSON_OF({TOOL_SPENT_KEY, spent ? json_int(spent) : NULL},
                {TOOL_CLIENT_KEY, *grant ? json_string(grant) : NULL},
                {TOOL_NOTICE_KEY, notice ? json_string(notice) : NULL},
                {"progressToken", mcp_wants_progress(request) ? json_int(1) : NULL});
    SCOPED_TIMEOUT(MAX(timeout_ms(arguments) - spent, SILENCE_GRACE_SECONDS * 1000));

    FEATURES_TELL(calling, workspace, meta);
    rpc_format_tool_params(&params, tool->tool.name, arguments, meta->child ? meta : NULL);

    int r =
        check_version(workspace, tool, arguments, err)
            ?: link_call_text(workspace, "tools/call", buf_slice(&params),
                              &(struct rpc_progress){mcp_relay_progress, request}, &result, err);
    r = r ?: take_result(buf_slice(&result), &request->result, err);
    if (r == 0)
        FEATURES_TELL(called, workspace, request, buf_slice(&result));
    return r;
}

/* Leaves *text empty if the argument is absent. */
static int peek_string(const struct mcp_request *request, const char *name, char text[MCP_NAME_MAX],
                       struct error *err)
{
    struct slice value = json_member(json_member(request->params, "arguments"), name);
    enum json_kind kind = json_kind(value);

    *text = '\0';
    if (kind == JSON_ABSENT || kind == JSON_NULL || json_copy_string(value, text, MCP_NAME_MAX) ||
        (kind == JSON_NUMBER && slice_copy(value, text, MCP_NAME_MAX)))
        return 0;
    return error_set(err, EINVAL, "%s must be a short string", name);
}

static int wake_within_the_wait(struct workspace *workspace, struct mcp_request *request,
                                struct error *err)
{
    SCOPED_TIMEOUT(principal_is_owner(request) ? -1 : REACH_MS_MAX);

    return workspace_wake(workspace, request, err);
}

static const char *implied_sandbox(const struct tool *tool, const struct mcp_request *request)
{
    const struct named_sandbox *sandbox = workspace_named_sandbox(NULL, tool->group);

    return sandbox && principal_has_sandboxes(principal_of(request)) ? sandbox->name : NULL;
}

static int route_by_workspace(const struct agent_tool *tool, struct mcp_request *request,
                              struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    int64_t arrived = now_ms();
    char name[MCP_NAME_MAX];

    int r = peek_string(request, "workspace_id", name, err)
                ?: workspace_resolve(principal_of(request),
                                     *name ? name : implied_sandbox(&tool->tool, request),
                                     WORKSPACE_MAKE_DEFAULT, &workspace, err);
    if (r < 0)
        return r;
    audit_started(request, &workspace->record);
    return wake_within_the_wait(workspace, request, err)
               ?: forward(workspace, tool, request, arrived, err);
}

static struct workspace *workspace_of_job(const char *job_id, const struct principal *principal)
{
    struct workspace *workspace = workspace_by_prefix(job_id);

    return workspace && principal_sees_workspace(principal, &workspace->record)
               ? workspace_ref(workspace)
               : NULL;
}

static int join_within_the_wait(struct workspace *workspace, int64_t spent, struct error *err)
{
    SCOPED_TIMEOUT(MAX(REACH_MS_MAX - spent, SILENCE_GRACE_SECONDS * 1000));

    return workspace_join(workspace, err);
}

/* A job ends with its workstation, so asking after one never starts a workstation. */
static int route_by_job(const struct agent_tool *tool, struct mcp_request *request,
                        struct error *err)
{
    int64_t arrived = now_ms();
    char job_id[MCP_NAME_MAX];

    int r = peek_string(request, "job_id", job_id, err);
    if (r < 0 || !*job_id)
        return r ?: error_set(err, EINVAL, "job_id is required: the jobId of an earlier result");
    if (skip_prefix(job_id, HOST_JOB_PREFIX))
        return host_job_answer(tool->tool.name, job_id, request, err);

    AUTO_WORKSPACE struct workspace *workspace = workspace_of_job(job_id, principal_of(request));
    if (!workspace)
        return error_set(err, ENOENT, "no workspace has a job \"%s\"; workspace_status lists jobs",
                         job_id);

    audit_started(request, &workspace->record);

    /* Only a wait is ever asked again, since it changes nothing: it learns what became of the job.
     */
    for (int tries = tool->tool.hints & TOOL_READ_ONLY ? 2 : 1; tries > 0; tries--) {
        r = join_within_the_wait(workspace, spent_ms(request, arrived), err)
                ?: forward(workspace, tool, request, arrived, err);
        if (r != -ECONNRESET)
            break;
    }
    if (r != -ESRCH && r != -ENOENT)
        return r;
    return host_job_answer_lost(job_id,
                                workspace->ran_out_of_memory ? OUT_OF_MEMORY_NOTICE
                                                             : "Its workstation has stopped.",
                                request);
}

int router_forward(const struct agent_tool *tool, struct mcp_request *request, struct error *err)
{
    return (tool->takes_job ? route_by_job : route_by_workspace)(tool, request, err);
}

int router_open_stream(struct mcp_request *request, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    AUTO_JSON cJSON *params = NULL, *result = NULL;
    AUTO_STREAM struct stream *agent = NULL;
    struct stream *client;

    int r = json_parse(request->params, &params, err)
                ?: workspace_resolve(principal_of(request), json_get_string(params, "workspace"),
                                     WORKSPACE_MUST_EXIST, &workspace, err);
    if (r == 0)
        r = workspace_wake(workspace, request, err)
                ?: link_open_stream(workspace, json_get_string(params, "method") ?: "",
                                    json_get(params, "params"), &agent, &result, err);
    audit_record(
        &(struct audit_event){.who = principal_of(request)->via,
                              .action = json_get_string(params, "method") ?: request->method,
                              .workspace = workspace ? &workspace->record : NULL,
                              .arguments = json_member(request->params, "params"),
                              .error = r < 0 ? err->message : NULL});
    if (r < 0)
        return r;
    json_print(&request->result, result);
    if ((r = mcp_accept(request, &client, err)) == 0)
        stream_relay(client, agent);
    return r;
}
