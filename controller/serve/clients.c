#include "controller/serve/clients.h"

#include "controller/auth/grant.h"
#include "controller/serve/host_job.h"
#include "controller/serve/http_server.h"
#include "controller/serve/server.h"
#include "controller/workspace/lifecycle.h"
#include "lib/base/log.h"

#define REVOKE_PROTOCOL 3
#define REVOKE_TIMEOUT_MS 7000 /* an OAuth client waits for ten seconds */

struct revocation {
    struct workspace *workspace;
    const struct principal *client;
    cJSON *unreached;
};

static void stop_commands(void *argument)
{
    AUTO_FREE struct revocation *revocation = argument;
    struct workspace *workspace = revocation->workspace;
    AUTO_JSON cJSON *params = JSON_OF({TOOL_CLIENT_KEY, json_string(revocation->client->grant)});
    struct error err;
    SCOPED_TIMEOUT(REVOKE_TIMEOUT_MS);

    int r = workspace->link.up ? 0 : workspace_join(workspace, &err);
    if (r == -ESRCH)
        return;
    r = r ?: link_require(workspace, REVOKE_PROTOCOL, "that", &err);
    if (r == 0 && link_call(workspace, "berth/revoke", params, NULL, &err) == 0)
        return;
    log_line("cannot stop the commands of %s in %s: %s", revocation->client->client,
             workspace->record.name, err.message);
    if (revocation->unreached)
        json_append_string(revocation->unreached, workspace->record.name);
}

static void stop_commands_everywhere(const struct principal *client, cJSON *unreached)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();
    AUTO_GROUP struct fiber_group stops = {0};
    SCOPED_SHIELD(); /* there is no second chance, since the grant is gone */

    for (struct workspace **each = all; *each; each++) {
        if (!workspace_is_kept(*each) || !principal_sees_workspace(client, &(*each)->record) ||
            !((*each)->link.up || (*each)->record.state == WORKSPACE_RUNNING))
            continue;
        struct revocation *revocation = NEW(struct revocation);

        *revocation = (struct revocation){*each, client, unreached};
        fiber_start(&stops, stop_commands, revocation);
    }
    fiber_group_wait(&stops, 0);
}

int clients_revoke(const struct principal *client, cJSON *unreached, struct error *err)
{
    int r = grant_delete(client->grant, err);

    if (r < 0)
        return r;
    http_server_cancel_calls(client->grant);
    server_cancel_calls(client->grant);
    host_jobs_cancel(client->grant);
    FEATURES_TELL(revoked, client->grant);
    if (!client->read_only)
        stop_commands_everywhere(client, unreached);
    return 0;
}

/* A workspace is given by its name, and need not exist yet. Those that do not go in `absent`. */
static int settle_names(cJSON *given, cJSON *absent, struct error *err)
{
    for (int i = 0; i < cJSON_GetArraySize(given); i++) {
        const char *name = json_as_string(cJSON_GetArrayItem(given, i));
        const struct workspace *workspace = workspace_find(name);

        if (workspace && workspace_is_kept(workspace))
            cJSON_ReplaceItemInArray(given, i, json_string(workspace->record.name));
        else if (workspace_check_name(name, err) == 0)
            json_append_string(absent, name);
        else
            return -EINVAL;
    }
    return 0;
}

static int run_create(struct call *call, struct error *err)
{
    cJSON *names = json_get(call->args, "workspaces");
    bool is_stdio = arg_bool(call, "stdio");
    struct grant_terms terms = {arg_string(call, "name"), arg_bool(call, "numbered"), names,
                                arg_bool(call, "read_only"), is_stdio ? GRANT_FROM_STDIO : NULL};
    char token[GRANT_TOKEN_SIZE];
    struct principal client;

    int r = settle_names(names, cJSON_AddArrayToObject(call->result, "absent"), err)
                ?: grant_create(&terms, &client, err);
    if (r < 0)
        return r;
    json_set_string(call->result, "name", client.client);
    if (is_stdio) {
        json_set_format(call->result, "client", "%s:%s", client.client, client.grant);
        return 0;
    }
    grant_make_token(token);
    if ((r = grant_add_token(client.grant, token, 0, err)) < 0) {
        grant_delete(client.grant, IGNORE_ERROR);
        return r;
    }

    AUTO_FREE char *endpoint = http_server_url();
    JSON_SET(call->result, {"token", json_string(token)}, {"endpoint", json_string(endpoint)});
    return 0;
}

static const struct tool admin_token_create_tool = {
    .name = "admin_token_create",
    .access = TOOL_FOR_OWNER,
    .params =
        PARAMS({"name", PARAM_STRING, .required = true}, {.name = "numbered", .type = PARAM_BOOL},
               {.name = "workspaces", .type = PARAM_STRINGS},
               {.name = "read_only", .type = PARAM_BOOL}, {.name = "stdio", .type = PARAM_BOOL}),
    .run = run_create,
};

static int run_list(struct call *call, UNUSED struct error *err)
{
    call_set_result(call, grants_describe());
    return 0;
}

static const struct tool admin_token_list_tool = {
    .name = "admin_token_list",
    .access = TOOL_FOR_OWNER,
    .hints = TOOL_READ_ONLY,
    .run = run_list,
};

static int run_remove(struct call *call, struct error *err)
{
    const char *name = arg_string(call, "name");
    struct principal client;

    if (!grant_by_name(name, &client))
        return error_set(err, ENOENT, "no client is called \"%.*s\"; `berth token ls` lists them",
                         SLICE_ARG(slice_of(name)));
    json_set_string(call->result, "revoked", client.client);
    return clients_revoke(&client, cJSON_AddArrayToObject(call->result, "unreached"), err);
}

static const struct tool admin_token_remove_tool = {
    .name = "admin_token_remove",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS({"name", PARAM_STRING, .required = true}),
    .run = run_remove,
};

const struct tool *const client_tools[] = {&admin_token_create_tool, &admin_token_list_tool,
                                           &admin_token_remove_tool, NULL};
