#include "controller/gateway/owner.h"

#include "controller/gateway/address.h"
#include "controller/gateway/catalog.h"
#include "controller/gateway/fetch.h"
#include "controller/gateway/oauth.h"
#include "controller/gateway/program.h"
#include "controller/gateway/secrets.h"
#include "controller/gateway/url.h"
#include "controller/tools.h"
#include "controller/workspace/workspace.h"

#define REACH_TIMEOUT_MS (15 * 1000)
int gateway_start(struct error *err)
{
    return secrets_load(err) ?: registry_load(err) ?: attachments_load(err);
}

void gateway_stop(void)
{
    attachments_unload();
    catalog_stop();
    upstreams_stop();
    registry_unload();
    secrets_unload();
}

/* Only a forbidden address is refused: a server that is down now may be up when it is wanted. */
static int check_address(const cJSON *spec, cJSON *result, struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};
    AUTO_BUF struct buf headers = {0};
    AUTO_URL struct url url = {0};
    SCOPED_TIMEOUT(REACH_TIMEOUT_MS);

    if (json_get_bool(spec, "skipSsrfCheck", false))
        return 0;
    fetch_add_header(&headers, "Content-Type", slice_of("application/json"), err);
    struct fetch probe = {"POST", json_get_string(spec, "url"), buf_slice(&headers),
                          .body = slice_of("{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"ping\"}")};
    int r = url_parse(probe.url, &url, err);
    if (r == 0 && address_check_host(url.host, err) == -EPERM)
        return -EPERM;
    if (r == 0 && (r = fetch_open(&probe, &response, err)) < 0 && r != -EPERM) {
        json_set_string(result, "warning", err->message);
        return 0;
    }
    return r;
}

static void describe_secrets(const struct registration *registration, cJSON *entry)
{
    AUTO_JSON cJSON *keys = spec_secrets(registration->spec);
    cJSON *secrets = cJSON_AddObjectToObject(entry, "secrets");
    const cJSON *key;

    cJSON_ArrayForEach(key, keys) {
        AUTO_FREE char *name = registry_secret_name(registration->name, key->string);

        json_set_string(secrets, name, secrets_state(name, registration->endpoint));
    }
}

static void describe_attachment(const struct attachment *attachment, const char *name, cJSON *entry)
{
    const struct upstream *upstream = attachment->upstream;
    bool idle = !upstream || upstream->ended == -ECANCELED;

    json_set_string(entry, "workspace", name);
    json_set_string(entry, "state",
                    idle              ? "idle"
                    : upstream->ended ? "failed"
                    : upstream->ready ? "running"
                                      : "starting");
    if (!idle && upstream->ended)
        json_set_string(entry, "error", upstream->why.message);
    if (attachment->tools)
        json_set(entry, "tools", cJSON_Duplicate(attachment->tools, true));
    if (attachment->config && attachment->config->child)
        json_set(entry, "config", cJSON_Duplicate(attachment->config, true));
}

static void describe(struct registration *registration, cJSON *entry)
{
    const struct attachment *attachment;
    const cJSON *member;

    json_set_string(entry, "name", registration->name);
    json_set_string(entry, "transport", spec_transport(registration->spec));
    json_set_string(entry, "endpoint", registration->endpoint);
    cJSON_ArrayForEach(member, registration->spec)
        json_set(entry, member->string, cJSON_Duplicate(member, true));
    describe_secrets(registration, entry);

    cJSON *list = cJSON_AddArrayToObject(entry, "attachments");
    TAILQ_FOREACH(attachment, &attachments, entry) {
        const struct workspace *workspace = workspace_find(attachment->workspace_id);

        if (attachment->registration == registration && attachment->loaded && workspace)
            describe_attachment(attachment, workspace->record.name, json_append_object(list));
    }
}

static int run_register(struct call *call, struct error *err)
{
    const cJSON *spec = json_get(call->args, "spec");
    const char *name = arg_string(call, "name");
    struct registration *registration;

    int r = spec_check(name, spec, err);
    if (r == 0 && json_get(spec, "url"))
        r = check_address(spec, call->result, err);
    if (r == 0 && json_get(spec, "command"))
        r = program_check(spec, err);
    if (r == 0 &&
        (r = registry_add(name, spec, err) ?: registry_find(name, &registration, err)) == 0)
        describe(registration, call->result);
    return r;
}

const struct tool gateway_register_tool = {
    .name = "mcp_register",
    .group = OWNER_GROUP,
    .params = PARAMS(PARAM_GATEWAY_NAME, {.name = "spec", .type = PARAM_OBJECT, .required = true}),
    .run = run_register,
};

static int run_list(struct call *call, struct error *err)
{
    const char *name = arg_string(call, "name");
    struct registration *registration;
    cJSON *entry;

    if (name && registry_find(name, &registration, err) < 0)
        return -ENOENT;
    call_set_result(call, cJSON_CreateArray());
    TAILQ_FOREACH(registration, &registrations, entry)
        if (!name || streq(name, registration->name))
            describe(registration, json_append_object(call->result));

    /* Apart, since reading a grant may wait for the keyring. */
    cJSON_ArrayForEach(entry, call->result)
        if (registry_find(json_get_string(entry, "name"), &registration, err) == 0 &&
            json_get(registration->spec, "url"))
            json_set(entry, "oauth", oauth_describe(registration));
    return 0;
}

const struct tool gateway_list_tool = {
    .name = "mcp_list",
    .group = OWNER_GROUP,
    .hints = TOOL_READ_ONLY,
    .params = PARAMS({.name = "name", .type = PARAM_STRING}),
    .run = run_list,
};

static int find_workspace(struct call *call, struct workspace **workspace, struct error *err)
{
    int r = workspace_of_call(call, WORKSPACE_MUST_EXIST, workspace, err);

    if (r == 0 && record_is_sandbox(&(*workspace)->record))
        return error_set(err, EINVAL, "a sandbox has no MCP servers; name a workspace");
    if (r == 0)
        json_set_string(call->result, "workspace", (*workspace)->record.name);
    return r;
}

static int run_load(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    AUTO_JSON cJSON *no_limit = cJSON_CreateNull();
    struct attachment_change change = {true, .tools = json_get(call->args, "tools") ?: no_limit};

    return find_workspace(call, &workspace, err)
               ?: attachment_change(workspace->record.id, arg_string(call, "name"), &change, err);
}

const struct tool gateway_load_tool = {
    .name = "mcp_load",
    .group = OWNER_GROUP,
    .params =
        PARAMS(PARAM_GATEWAY_NAME, PARAM_WORKSPACE_ID, {.name = "tools", .type = PARAM_STRINGS}),
    .run = run_load,
};

static int run_unload(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    return find_workspace(call, &workspace, err)
               ?: attachment_detach(workspace->record.id, arg_string(call, "name"), err);
}

const struct tool gateway_unload_tool = {
    .name = "mcp_unload",
    .group = OWNER_GROUP,
    .params = PARAMS(PARAM_GATEWAY_NAME, PARAM_WORKSPACE_ID),
    .run = run_unload,
};

static int run_remove(struct call *call, struct error *err)
{
    AUTO_REGISTRATION struct registration *registration = NULL;
    const char *name = arg_string(call, "name");
    AUTO_FREE char *prefix = registry_secret_name(name, "");

    int r = registry_hold(name, &registration, err) ?: attachments_revoke(name, err);
    if (r < 0)
        return r;
    r = oauth_forget(registration, err);
    json_set_bool(call->result, "remote", json_get(registration->spec, "url"));
    json_set(call->result, "secrets", secrets_list(prefix));
    return r == -ENOKEY ? 0 : r;
}

const struct tool gateway_remove_tool = {
    .name = "mcp_remove",
    .group = OWNER_GROUP,
    .params = PARAMS(PARAM_GATEWAY_NAME),
    .run = run_remove,
};
