/* The part of owner.h that sets and removes secrets and OAuth grants. */
#include "controller/features/gateway/owner.h"

#include "controller/audit/audit.h"
#include "controller/auth/principal.h"
#include "controller/base/mask.h"
#include "controller/features/gateway/attachment.h"
#include "controller/features/gateway/credential.h"
#include "controller/features/gateway/oauth.h"
#include "controller/features/gateway/oauth_flow.h"
#include "controller/features/gateway/rewrite.h"
#include "controller/features/gateway/secrets.h"
#include "controller/features/gateway/spec.h"

static int run_deauthorize(struct call *call, struct error *err)
{
    AUTO_REGISTRATION struct registration *registration = NULL;

    int r = registry_hold(arg_string(call, "name"), &registration, err)
                ?: oauth_forget(registration, err);
    if (r == -ENOKEY)
        return error_set(err, r, "%s has no authorization to remove", arg_string(call, "name"));
    if (r == 0)
        attachments_renew(registration);
    return r;
}

const struct tool gateway_deauthorize_tool = {
    .name = "mcp_deauthorize",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS(PARAM_GATEWAY_NAME),
    .run = run_deauthorize,
};

/* A secret may be bound to a command line that has a credential written in it. */
static void mask_endpoint(cJSON *secret)
{
    char *endpoint = cJSON_GetStringValue(json_get(secret, "endpoint"));
    struct credential found;

    for (size_t from = 0; credential_find(slice_of(endpoint), from, &found);) {
        size_t start = (size_t)(found.value.data - endpoint);

        if (!slice_starts_with(found.value, "${"))
            memset(endpoint + start, '*', found.value.len);
        from = start + found.value.len;
    }
}

static int run_secrets(struct call *call, UNUSED struct error *err)
{
    cJSON *secret;

    call_set_result(call, secrets_list("mcp:"));
    cJSON_ArrayForEach(secret, call->result)
        mask_endpoint(secret);
    return 0;
}

const struct tool gateway_secrets_tool = {
    .name = "secret_list",
    .access = TOOL_FOR_OWNER,
    .hints = TOOL_READ_ONLY,
    .run = run_secrets,
};

/* Gives the server that a secret's name is for, with a reference, if that is registered. */
static int parse_secret_name(const char *name, struct registration **registration,
                             struct error *err)
{
    struct slice key = slice_of(name), word;
    char server[TEMPLATE_NAME_MAX + 1];

    if (!slice_eat(&key, "mcp:") || !slice_split(&key, ':', &word) || !template_is_name(word) ||
        !template_is_name(key))
        return error_set(err, EINVAL, "a secret is named mcp:SERVER:KEY, as in mcp:acme:api-key");
    slice_copy(word, server, sizeof(server));
    registry_hold(server, registration, err);
    return 0;
}

static int run_remove_secret(struct call *call, struct error *err)
{
    AUTO_REGISTRATION struct registration *registration = NULL;
    const char *name = arg_string(call, "name");

    int r = parse_secret_name(name, &registration, err) ?: secrets_remove(name, err);
    if (r == 0 && registration)
        attachments_renew(registration);
    return r;
}

const struct tool gateway_remove_secret_tool = {
    .name = "secret_remove",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS(PARAM_GATEWAY_NAME),
    .run = run_remove_secret,
};

/* Records the name alone, and returns `outcome`. */
static int record_change(const struct mcp_request *request, const char *action, const char *name,
                         int outcome, const struct error *err)
{
    AUTO_BUF struct buf arguments = {0};

    rewrite_set_string(&arguments, SLICE_NONE, "name", name);
    audit_record(&(struct audit_event){principal_of(request)->via, action,
                                       .arguments = buf_slice(&arguments),
                                       .error = outcome < 0 ? err->message : NULL});
    return outcome;
}

int gateway_handle_secret(struct mcp_request *request, struct error *err)
{
    AUTO_REGISTRATION struct registration *registration = NULL;
    AUTO_JSON cJSON *params = NULL;

    int r = json_parse(request->params, &params, err);
    const char *name = json_get_string(params, "name"), *value = json_get_string(params, "value");
    if (r < 0 || (r = parse_secret_name(name, &registration, err)) < 0)
        return r;
    if (!value || !*value || strlen(value) > SECRET_VALUE_MAX)
        return error_set(err, EINVAL, "a secret is text of 1 to %zu bytes", SECRET_VALUE_MAX);
    mask_add_secret(value);
    r = secrets_set(name, registration ? registration->endpoint : NULL, value, false, err);
    if (record_change(request, "secret_set", name, r, err) < 0)
        return r;
    if (registration)
        attachments_renew(registration);

    AUTO_JSON cJSON *list = secrets_list(name);
    cJSON *entry;
    cJSON_ArrayForEach(entry, list) {
        mask_endpoint(entry);
        if (streq(json_get_string(entry, "name"), name))
            json_print(&request->result, entry);
    }
    return 0;
}

int gateway_handle_authorize(struct mcp_request *request, struct error *err)
{
    AUTO_REGISTRATION struct registration *registration = NULL;
    AUTO_JSON cJSON *params = NULL, *result = cJSON_CreateObject();

    int r = json_parse(request->params, &params, err)
                ?: registry_hold(json_get_string(params, "name") ?: "", &registration, err);
    if (!registration)
        return r;
    if (!json_get(params, "response")) {
        r = oauth_flow_begin(registration, params, result, err);
    } else if ((r = oauth_flow_finish(registration, json_get_string(params, "response"), err)) ==
               -ESRCH) {
        json_set_string(result, "ignored", err->message);
        r = 0;
    } else if (record_change(request, "mcp_authorize", registration->name, r, err) == 0) {
        attachments_renew(registration);
        json_set_string(result, "unsaved", oauth_unsaved(registration));
    }
    json_print(&request->result, result);
    return r;
}
