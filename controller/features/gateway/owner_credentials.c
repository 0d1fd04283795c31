/* The owner's requests that carry credentials: a new server, a secret, and an OAuth answer. */
#include "controller/audit/audit.h"
#include "controller/auth/principal.h"
#include "controller/base/mask.h"
#include "controller/base/url.h"
#include "controller/features/gateway/attachment.h"
#include "controller/features/gateway/credential.h"
#include "controller/features/gateway/gateway.h"
#include "controller/features/gateway/oauth.h"
#include "lib/json/rewrite.h"

#define VALUES_MAX 256

/* Records a request without the member that is `private`, and returns `outcome`. */
static int record_change(const struct mcp_request *request, const char *action, const char *private,
                         int outcome, const struct error *err)
{
    AUTO_BUF struct buf arguments = {0};

    rewrite_set(&arguments, request->params, private, SLICE_NONE);
    audit_record(&(struct audit_event){principal_of(request)->via, action,
                                       .arguments = buf_slice(&arguments),
                                       .error = outcome < 0 ? err->message : NULL});
    return outcome;
}

/* A secret may be bound to a command line that has a credential written in it. */
static cJSON *mask_endpoint(const char *endpoint)
{
    AUTO_FREE char *text = xstrdup(endpoint);
    struct credential found = {0};

    while (credential_next(slice_of(endpoint), &found))
        if (!slice_starts_with(found.value, "${"))
            memset(text + (found.value.data - endpoint), '*', found.value.len);
    return json_string(text);
}

cJSON *gateway_list_secrets(const char *prefix)
{
    cJSON *list = secrets_list(prefix), *entry;

    cJSON_ArrayForEach(entry, list)
        json_set(entry, "endpoint", mask_endpoint(json_get_string(entry, "endpoint")));
    return list;
}

/* {name, value} */
static int set_secret(struct mcp_request *request, const cJSON *params, struct error *err)
{
    const char *name = json_get_string(params, "name"), *value = json_get_string(params, "value");
    struct registration *registration;
    const cJSON *entry;

    int r = registry_find_by_secret(name, &registration, err);
    if (r < 0)
        return r;
    if (!value || !*value || strlen(value) > SECRET_VALUE_MAX)
        return error_set(err, EINVAL, "a secret is text of 1 to %zu bytes", SECRET_VALUE_MAX);
    mask_add_secret(value);
    r = secrets_set(name, registration ? registration->endpoint : NULL, value, false, err);
    if (record_change(request, "secret_set", "value", r, err) < 0)
        return r;
    if (registration)
        attachments_review(registration, true);

    AUTO_JSON cJSON *list = gateway_list_secrets(name);
    cJSON_ArrayForEach(entry, list)
        if (streq(json_get_string(entry, "name"), name))
            json_print(&request->result, entry);
    return 0;
}

/* Begins a flow or, with a `response`, finishes one. */
static int authorize(const struct mcp_request *request, cJSON *params, cJSON *result,
                     struct error *err)
{
    struct registration *registration;

    int r = registry_find(json_get_string(params, "name") ?: "", &registration, err);
    if (r < 0 || !json_get(params, "response"))
        return r ?: oauth_flow_begin(registration, params, result, err);
    if ((r = oauth_flow_finish(registration, json_get_string(params, "response"), err)) == -ESRCH) {
        json_set_string(result, "ignored", err->message);
        return 0;
    }
    if (record_change(request, "mcp_authorize", "response", r, err) < 0)
        return r;
    attachments_review(registration, true);
    json_set_string(result, "unsaved", secrets_unsaved(registration->grant_name));
    return 0;
}

static int check_values(const cJSON *values, struct error *err)
{
    const cJSON *each;

    if (cJSON_GetArraySize(values) > VALUES_MAX)
        return error_set(err, E2BIG, "a server can have at most %d variables, headers and keys",
                         VALUES_MAX);
    cJSON_ArrayForEach(each, values) {
        const char *value = json_get_string(each, "value");

        if (!template_is_name(slice_of(each->string)) || !value || strlen(value) > SECRET_VALUE_MAX)
            return error_set(err, EINVAL, "%.*s must be text of at most %zu bytes",
                             SLICE_ARG(slice_of(each->string)), SECRET_VALUE_MAX);
        if (!json_get_bool(each, "plain", false))
            mask_add_secret(value);
    }
    return 0;
}

/* In `shown`, the only placeholders left are those of credentials and of config values. */
static int check_remote(cJSON *shown, cJSON *result, struct error *err)
{
    AUTO_JSON cJSON *secrets = spec_secrets(shown), *reply = NULL;
    AUTO_URL struct url url = {0};

    int r = url_parse(json_get_string(shown, "url"), &url, err);
    if (r < 0 || json_get_bool(shown, "skipSsrfCheck", false))
        return r;
    if (secrets->child && url.in_the_clear)
        return error_set(err, EINVAL, "a secret would cross the Internet in the clear; use https");
    r = child_ask("reach", shown, &reply, err);
    JSON_SET(result, {"warning", cJSON_Duplicate(json_get(reply, "warning"), true)});
    return r;
}

static int add_server(const cJSON *params, cJSON *result, struct error *err)
{
    const cJSON *spec = json_get(params, "spec"), *values = json_get(params, "values");
    const char *name = json_get_string(params, "name") ?: "";
    struct registration *added;

    int r = check_values(values, err) ?: spec_check(name, spec, err);
    if (r < 0)
        return r;
    AUTO_JSON cJSON *shown = values_show(spec, values);
    if (json_get(spec, "url"))
        r = check_remote(shown, result, err);
    else if (json_get(spec, "command"))
        r = program_check(shown, err);
    if (r == 0 && (r = registry_add(name, spec, values, &added, err)) == 0)
        gateway_describe_server(added, result);
    return r;
}

int gateway_handle_credentials(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL, *result = cJSON_CreateObject();

    int r = json_parse(request->params, &params, err);
    if (r < 0 || streq(request->method, "berth/secret"))
        return r ?: set_secret(request, params, err);
    if (streq(request->method, "berth/register"))
        r = record_change(request, "mcp_register", "values", add_server(params, result, err), err);
    else
        r = authorize(request, params, result, err);
    return r ?: json_print(&request->result, result);
}
