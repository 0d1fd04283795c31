/* The part of owner.h that registers a server. */
#include "controller/features/gateway/owner.h"

#include "controller/audit/audit.h"
#include "controller/auth/principal.h"
#include "controller/base/mask.h"
#include "controller/features/gateway/child.h"
#include "controller/features/gateway/program.h"
#include "controller/features/gateway/registry.h"
#include "controller/features/gateway/rewrite.h"
#include "controller/features/gateway/secrets.h"
#include "controller/features/gateway/url.h"
#include "controller/features/gateway/values.h"

#define VALUES_MAX 256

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
static int check_encrypted(const cJSON *shown, struct error *err)
{
    AUTO_JSON cJSON *secrets = spec_secrets(shown);
    AUTO_URL struct url url = {0};

    int r = url_parse(json_get_string(shown, "url"), &url, err);
    if (r == 0 && secrets->child && !url.secure && !url_is_loopback(&url) &&
        !json_get_bool(shown, "skipSsrfCheck", false))
        return error_set(err, EINVAL, "a secret would cross the Internet in the clear; use https");
    return r;
}

static int check_address(const cJSON *spec, cJSON *result, struct error *err)
{
    AUTO_JSON cJSON *request = cJSON_CreateObject(), *reply = NULL;

    if (json_get_bool(spec, "skipSsrfCheck", false))
        return 0;
    json_set_string(request, "url", json_get_string(spec, "url"));
    int r = child_ask("reach", request, &reply, err);
    if (json_get_string(reply, "warning"))
        json_set_string(result, "warning", json_get_string(reply, "warning"));
    return r;
}

static int add(const cJSON *params, cJSON *result, struct error *err)
{
    const cJSON *spec = json_get(params, "spec"), *values = json_get(params, "values");
    const char *name = json_get_string(params, "name") ?: "";

    int r = check_values(values, err) ?: spec_check(name, spec, err);
    if (r < 0)
        return r;
    AUTO_JSON cJSON *shown = values_show(spec, values);
    if (json_get(spec, "url"))
        r = check_encrypted(shown, err) ?: check_address(shown, result, err);
    else if (json_get(spec, "command"))
        r = program_check(shown, err);
    return r ?: registry_add(name, spec, values, err) ?: gateway_describe_server(name, result, err);
}

int gateway_handle_register(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL, *result = cJSON_CreateObject();
    AUTO_BUF struct buf recorded = {0};

    int r = json_parse(request->params, &params, err) ?: add(params, result, err);
    rewrite_set(&recorded, request->params, "values", SLICE_NONE);
    audit_record(&(struct audit_event){principal_of(request)->via, "mcp_register",
                                       .arguments = buf_slice(&recorded),
                                       .error = r < 0 ? err->message : NULL});
    if (r == 0)
        json_print(&request->result, result);
    return r;
}
