/* What `berth mcp` asks of the daemon, but for what carries credentials. */
#include "controller/features/gateway/attachment.h"
#include "controller/features/gateway/gateway.h"
#include "controller/features/gateway/oauth.h"
#include "controller/workspace/workspace.h"

static void describe_attachment(const struct attachment *attachment, const char *name, cJSON *entry)
{
    const struct session *session = &attachment->session;
    bool idle = session->ended == -ECANCELED;

    json_set_string(entry, "workspace", name);
    json_set_string(entry, "loadedBy", attachment->by_owner ? "owner" : "assistant");
    json_set_string(entry, "state",
                    attachment_lacks_consent(attachment) ? "not allowed"
                    : idle                               ? "idle"
                    : session->ended                     ? "failed"
                    : session->ready                     ? "running"
                                                         : "starting");
    if (!idle && session->ended)
        json_set_string(entry, "error", session->why.message);
    if (attachment->tools)
        json_set(entry, "tools", cJSON_Duplicate(attachment->tools, true));
    if (attachment->config && attachment->config->child)
        json_set(entry, "config", cJSON_Duplicate(attachment->config, true));
}

/* Plain values are shown in place. Of a credential, only whether it is set. */
static void describe_spec(const struct registration *registration, cJSON *entry)
{
    AUTO_JSON cJSON *keys = spec_secrets(registration->spec), *values = cJSON_CreateObject();
    cJSON *secrets = cJSON_CreateObject();
    const cJSON *each;

    cJSON_ArrayForEach(each, keys) {
        AUTO_FREE char *name = registry_secret_name(registration->name, each->string),
                       *value = NULL;

        if (registry_secret_is_plain(registration, each->string) &&
            registry_secret_get(registration, each->string, &value, IGNORE_ERROR) == 0)
            values_set(values, each->string, slice_of(value), true);
        else
            json_set_string(secrets, name,
                            registry_secret_find(registration, each->string)
                                ? "set"
                                : secrets_state(name, registration->endpoint));
    }
    AUTO_JSON cJSON *shown = values_show(registration->spec, values);
    AUTO_FREE char *endpoint = spec_endpoint(shown);
    json_set_string(entry, "endpoint", endpoint);
    cJSON_ArrayForEach(each, shown)
        json_set(entry, each->string, cJSON_Duplicate(each, true));
    json_set(entry, "secrets", secrets);
}

void gateway_describe_server(const struct registration *registration, cJSON *entry)
{
    const struct attachment *attachment;

    json_set_string(entry, "name", registration->name);
    json_set_string(entry, "transport", spec_transport(registration->spec));
    describe_spec(registration, entry);
    json_set_bool(entry, "dynamic", registration->dynamic);
    if (consent_needed(registration))
        json_set_string(entry, "needsOwner", consent_needed(registration));
    if (json_get(registration->spec, "url"))
        json_set(entry, "oauth", oauth_describe(registration));

    cJSON *list = cJSON_AddArrayToObject(entry, "attachments");
    TAILQ_FOREACH(attachment, &attachments, entry) {
        const struct workspace *workspace = workspace_find(attachment->workspace_id);

        if (attachment->registration == registration && attachment->loaded && workspace)
            describe_attachment(attachment, workspace->record.name, json_append_object(list));
    }
}

static int run_list(struct call *call, struct error *err)
{
    const char *wanted = arg_string(call, "name");
    struct registration *registration;

    if (wanted && registry_find(wanted, &registration, err) < 0)
        return -ENOENT;
    call_set_result(call, cJSON_CreateArray());
    REGISTRATIONS(registration)
        if (!wanted || streq(wanted, registration->name))
            gateway_describe_server(registration, json_append_object(call->result));
    return 0;
}

static int run_set(struct call *call, struct error *err)
{
    struct registration *registration;

    int r = registry_set_dynamic(arg_string(call, "name"), arg_bool(call, "dynamic"), &registration,
                                 err);
    if (r < 0)
        return r;
    attachments_review(registration, false);
    gateway_describe_server(registration, call->result);
    return 0;
}

static int run_load_or_unload(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    AUTO_JSON cJSON *no_limit = cJSON_CreateNull();
    struct attachment_change load = {
        .load = true, .by_owner = true, .tools = json_get(call->args, "tools") ?: no_limit};

    int r = workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err);
    if (r < 0)
        return r;
    if (workspace->record.kind == KIND_SANDBOX)
        return error_set(err, EINVAL, "a sandbox has no MCP servers; name a workspace");
    json_set_string(call->result, "workspace", workspace->record.name);
    if (streq(call->tool->name, "mcp_load"))
        return attachment_change(workspace->record.id, arg_string(call, "name"), &load, err);
    return attachment_detach(workspace->record.id, arg_string(call, "name"), err);
}

static int run_remove(struct call *call, struct error *err)
{
    struct registration *registration;
    const char *name = arg_string(call, "name");
    AUTO_FREE char *prefix = registry_secret_name(name, "");

    int r = attachments_revoke(name, &registration, err);
    if (r < 0)
        return r;

    /* Plain values go with their server. Credentials are harder to get again, so they stay. */
    secrets_remove_plain(prefix);
    r = oauth_forget(registration, err);
    json_set_bool(call->result, "remote", json_get(registration->spec, "url"));
    json_set(call->result, "secrets", gateway_list_secrets(prefix));
    return r == -ENOKEY ? 0 : r;
}

static int run_deauthorize(struct call *call, struct error *err)
{
    struct registration *registration;

    int r = registry_find(arg_string(call, "name"), &registration, err)
                ?: oauth_forget(registration, err);
    if (r == -ENOKEY)
        return error_set(err, r, "%s has no authorization to remove", arg_string(call, "name"));
    if (r == 0)
        attachments_review(registration, true);
    return r;
}

static int run_secrets(struct call *call, UNUSED struct error *err)
{
    call_set_result(call, gateway_list_secrets("mcp:"));
    return 0;
}

static int run_remove_secret(struct call *call, struct error *err)
{
    struct registration *registration;
    const char *name = arg_string(call, "name");

    int r = registry_find_by_secret(name, &registration, err) ?: secrets_remove(name, err);
    if (r == 0 && registration)
        attachments_review(registration, true);
    return r;
}

#define OWNER_TOOL(tool_name, ...)                                                                 \
    &(const struct tool)                                                                           \
    {                                                                                              \
        .name = tool_name, .access = TOOL_FOR_OWNER, __VA_ARGS__                                   \
    }
#define NAME_AND(...) PARAMS({"name", PARAM_STRING, .required = true}, ##__VA_ARGS__)

const struct tool *const gateway_tools[] = {
    &gateway_find_tool,
    &gateway_add_tool,
    &gateway_config_set_tool,
    &gateway_tools_tool,
    &gateway_exec_tool,
    OWNER_TOOL("mcp_set", .run = run_set,
               .params = NAME_AND({"dynamic", PARAM_BOOL, .required = true})),
    OWNER_TOOL("mcp_list", .run = run_list, .hints = TOOL_READ_ONLY,
               .params = PARAMS({"name", .type = PARAM_STRING})),
    OWNER_TOOL("mcp_load", .run = run_load_or_unload,
               .params = NAME_AND(PARAM_WORKSPACE_ID, {"tools", .type = PARAM_STRINGS})),
    OWNER_TOOL("mcp_unload", .run = run_load_or_unload, .params = NAME_AND(PARAM_WORKSPACE_ID)),
    OWNER_TOOL("mcp_remove", .run = run_remove, .params = NAME_AND()),
    OWNER_TOOL("mcp_deauthorize", .run = run_deauthorize, .params = NAME_AND()),
    OWNER_TOOL("secret_list", .run = run_secrets, .hints = TOOL_READ_ONLY),
    OWNER_TOOL("secret_remove", .run = run_remove_secret, .params = NAME_AND()),
    NULL,
};
