#include "controller/serve/server.h"

#include "controller/auth/grant.h"
#include "controller/base/data_dir.h"
#include "controller/base/environment.h"
#include "controller/base/settings.h"
#include "controller/serve/router.h"
#include "controller/serve/tools.h"

#include <stdio.h>

#define SESSION_MESSAGE_MAX (2 * MIB)
#define OWNER_METHODS_MAX 16
#define CAPABILITIES "{\"tools\":{}}"

/* A call through `berth stdio` under a grant. Its connection lists it too, but only for itself. */
struct granted_call {
    struct mcp_request *request;
    LIST_ENTRY(granted_call) link;
};

static LIST_HEAD(, granted_call) granted_calls;

static int handle_call(struct mcp_request *request, struct error *err)
{
    const struct principal *principal = principal_of(request);
    struct granted_call call = {.request = request};

    if (!*principal->grant || !streq(principal->via, "stdio"))
        return tools_call(request, err);
    LIST_INSERT_HEAD(&granted_calls, &call, link);
    grant_note_use(principal->grant);
    int r = tools_call(request, err);
    LIST_REMOVE(&call, link);
    return r;
}

void server_cancel_calls(const char *grant)
{
    const struct granted_call *call;

    LIST_FOREACH(call, &granted_calls, link)
        if (streq(principal_of(call->request)->grant, grant))
            fiber_cancel(call->request->fiber);
}

const struct mcp_server assistant_server = {
    .name = "berth",
    .instructions =
        "Berth gives you three places to work. To compute, analyse data, plot or try a snippet, "
        "use execute_code: variables last between calls, in an offline scratch sandbox. For one "
        "command in a throwaway container of any image, use task_run. Both hand the user whatever "
        "is written to /output. For a project, or anything that needs root, packages, Docker or a "
        "server, use a workstation (workspace_exec and the file tools): its files and "
        "packages are still there in later chats, so begin with workspace_list and "
        "workspace_status. workspace_id is a workspace's name or id, and is needed only if there "
        "are several. A reply that is still running names a job: call job_wait rather than "
        "starting the work again. A command's `changed` says what it did to /workspace; if that "
        "was a mistake, call workspace_undo.",
    .capabilities = CAPABILITIES,
    .budgeted = true,
    .methods = METHODS({"tools/list", tools_list, MCP_CACHEABLE}, {"tools/call", handle_call, 0}),
};

static void serve_owner(struct stream *stream, struct principal *principal)
{
    struct mcp_method methods[OWNER_METHODS_MAX] = {
        {"tools/call", tools_call, 0},
        {"berth/open", router_open_stream, MCP_TAKES_STREAM},
    };
    const struct mcp_server server = {
        .name = "berth", .capabilities = CAPABILITIES, .methods = methods};

    FOR_EACH_FEATURE(feature)
        ENTRIES_APPEND(methods, feature->owner_methods);
    mcp_serve_lines(stream, &server, principal);
}

/* The result is an object of lines for the client to show. */
static int admit(const cJSON *session, struct buf *result, struct error *err)
{
    AUTO_JSON cJSON *notices = cJSON_CreateObject();
    struct error problem;

    int r = settings_admit(session, notices, err);
    if (r < 0)
        return r;
    environment_offer(json_get(session, "environment"), json_get_bool(session, "owner", false),
                      notices);
    if (tools_check_settings(&problem) < 0)
        json_set_string(notices, "tools", problem.message);
    if (data_dir_check_room(&problem) < 0)
        json_set_string(notices, "disk", problem.message);
    json_print(result, notices);
    return 0;
}

/* NAME:ID. Only the id counts, so that a later client of that name revives no revoked one. */
static int identify_by_grant(const char *client, struct principal *principal, struct error *err)
{
    const char *colon = strchr(client, ':');

    if (!colon)
        return error_set(err, EINVAL, "--client takes the NAME:ID that `berth connect` prints");
    if (!grant_by_id(colon + 1, principal))
        return error_set(err, EACCES,
                         "the client %.*s has been revoked, or belongs to another data folder; "
                         "run `berth connect` to set it up again",
                         SLICE_ARG(SLICE(client, (size_t)(colon - client))));
    principal->via = "stdio";
    return 0;
}

static int identify(const cJSON *session, struct principal *principal, struct error *err)
{
    AUTO_FREE char *own_name = workspace_name_from(json_get_string(session, "callsItself") ?: "");
    bool is_owner = json_get_bool(session, "owner", false);

    if (json_get_string(session, "client"))
        return identify_by_grant(json_get_string(session, "client"), principal, err);
    *principal = (struct principal){.via = is_owner ? "cli" : "stdio",
                                    .role = is_owner ? ROLE_OWNER : ROLE_ASSISTANT};
    if (own_name)
        snprintf(principal->client, sizeof(principal->client), CLIENT_OWN_NAME_MARK "%.*s",
                 CLIENT_NAME_MAX - 1, own_name);
    if (!slice_copy(slice_of(json_get_string(session, "workspace")), principal->confined_to,
                    sizeof(principal->confined_to)))
        return error_set(err, EINVAL, "no workspace has a name that long");
    return 0;
}

static int handle_session(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL;
    struct principal principal = {0};
    struct stream *stream;

    int r = json_parse(request->params, &params, err) ?: admit(params, &request->result, err);
    if (r < 0 || (r = identify(params, &principal, err)) < 0 ||
        (r = mcp_accept(request, &stream, err)) < 0)
        return r;
    if (principal.role == ROLE_OWNER)
        serve_owner(stream, &principal);
    else
        mcp_serve_lines(stream, &assistant_server, &principal);
    return 0;
}

void server_serve_private(struct stream *stream, UNUSED void *unused)
{
    const struct mcp_server opening = {
        .name = "berth",
        .capabilities = "{}",
        .methods = METHODS({"berth/session", handle_session, MCP_TAKES_STREAM}),
        .message_max = SESSION_MESSAGE_MAX,
        .streams_only = true};

    mcp_serve_lines(stream, &opening, NULL);
}
