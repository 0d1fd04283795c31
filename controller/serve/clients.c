#include "controller/serve/clients.h"

#include "controller/auth/grant.h"
#include "controller/serve/host_job.h"
#include "controller/serve/http_server.h"
#include "controller/workspace/workspace.h"

int clients_revoke(const char *grant, struct error *err)
{
    int r = grant_delete(grant, err);

    if (r < 0)
        return r;
    http_server_cancel_calls(grant);
    host_jobs_cancel(grant);
    FEATURES_TELL(revoked, grant);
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
    struct grant_terms terms = {arg_string(call, "name"), arg_bool(call, "numbered"), names,
                                .read_only = arg_bool(call, "read_only")};
    char token[GRANT_TOKEN_SIZE];
    struct principal client;

    int r = settle_names(names, cJSON_AddArrayToObject(call->result, "absent"), err)
                ?: grant_create(&terms, &client, err);
    if (r < 0)
        return r;
    grant_make_token(token);
    if ((r = grant_add_token(client.grant, token, 0, err)) < 0) {
        grant_delete(client.grant, IGNORE_ERROR);
        return r;
    }

    AUTO_FREE char *endpoint = http_server_url();
    JSON_SET(call->result, {"name", json_string(client.client)}, {"token", json_string(token)},
             {"endpoint", json_string(endpoint)});
    return 0;
}

static const struct tool admin_token_create_tool = {
    .name = "admin_token_create",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS(
        {"name", PARAM_STRING, .required = true}, {.name = "numbered", .type = PARAM_BOOL},
        {.name = "workspaces", .type = PARAM_STRINGS}, {.name = "read_only", .type = PARAM_BOOL}),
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
    return clients_revoke(client.grant, err);
}

static const struct tool admin_token_remove_tool = {
    .name = "admin_token_remove",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS({"name", PARAM_STRING, .required = true}),
    .run = run_remove,
};

const struct tool *const client_tools[] = {&admin_token_create_tool, &admin_token_list_tool,
                                           &admin_token_remove_tool, NULL};
