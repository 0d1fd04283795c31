#include "controller/features/gateway/oauth.h"

#include "controller/base/http_client.h"
#include "controller/base/record.h"
#include "controller/base/url.h"
#include "controller/features/gateway/child.h"
#include "lib/base/digest.h"
#include "lib/base/units.h"

#define GRANT_VERSION 1
#define EXPIRY_MARGIN_MS (30 * 1000)
#define LIFETIME_SECONDS_MAX (10 * 365 * 86400.0)

bool oauth_has_grant(const struct registration *registration)
{
    return secrets_find(registration->grant_name, registration->endpoint);
}

char *oauth_header_instead(const struct registration *registration)
{
    AUTO_JSON cJSON *keys = spec_secrets_in(registration->spec, "headers");
    const cJSON *key;

    cJSON_ArrayForEach(key, keys)
        if (!registry_secret_is_plain(registration, key->string))
            return xstrdup(key->string);
    return NULL;
}

int oauth_load(const struct registration *registration, cJSON **grant, struct error *err)
{
    AUTO_FREE char *text = NULL;

    *grant = NULL;
    if (!oauth_has_grant(registration))
        return 0;
    return secrets_get(registration->grant_name, registration->endpoint, &text, err)
               ?: json_parse(slice_of(text), grant, err);
}

static int save(const struct registration *registration, cJSON *grant, struct error *err)
{
    AUTO_BUF struct buf text = {0};

    if (registration->revoked)
        return error_set(err, ECANCELED, "the owner has removed %s", registration->name);
    json_set_int(grant, "version", GRANT_VERSION);
    json_print(&text, grant);
    secrets_keep(registration->grant_name, registration->endpoint, buf_string(&text));
    return 0;
}

int oauth_forget(struct registration *registration, struct error *err)
{
    SCOPED_CHANGE(&registration->grant_lock);

    return secrets_remove(registration->grant_name, err);
}

int oauth_provider_error(const cJSON *reply, int code, struct error *err)
{
    const char *description = json_get_string(reply, "error_description");

    return error_set(err, code, "the provider said %.*s%s%.*s",
                     SLICE_ARG(slice_of(json_get_string(reply, "error") ?: "nothing of use")),
                     description ? ": " : "", SLICE_ARG(slice_of(description)));
}

/* In the form, or in the request's `authorization`. */
static int identify_client(const struct registration *registration, const cJSON *client,
                           struct buf *form, cJSON *request, struct error *err)
{
    const char *id = json_get_string(client, "id") ?: "",
               *method = json_get_string(client, "method");
    cJSON *hidden = json_get(request, "hidden");
    AUTO_FREE char *name = registry_secret_name(registration->name, SPEC_CLIENT_SECRET);
    AUTO_FREE char *secret = xstrdup(json_get_string(client, "secret"));

    if (json_get(registration->spec, "clientId") &&
        !streq(secrets_state(name, registration->endpoint), "not set") && !secret &&
        secrets_get(name, registration->endpoint, &secret, err) < 0)
        return -ENOKEY;
    json_append_string(hidden, secret);
    if (!secret || !streq(method, "client_secret_basic")) {
        url_add_field(form, "client_id", id);
        url_add_field(form, "client_secret", streq(method, "none") ? NULL : secret);
        return 0;
    }

    AUTO_FREE char *user = http_escape(id), *password = http_escape(secret);
    AUTO_FREE char *pair = xasprintf("%s:%s", user, password);
    AUTO_BUF struct buf value = {0};
    buf_puts(&value, "Basic ");
    base64_append(&value, slice_of(pair));
    json_append_string(hidden, buf_string(&value) + strlen("Basic "));
    json_set_string(request, "authorization", buf_string(&value));
    return 0;
}

static void take_tokens(cJSON *grant, const cJSON *reply)
{
    double seconds = json_get_number(reply, "expires_in", 0);
    int64_t lifetime = (int64_t)(MIN(MAX(seconds, 0), LIFETIME_SECONDS_MAX) * 1000);

    json_set_string(grant, "accessToken", json_get_string(reply, "access_token"));
    if (json_get_string(reply, "refresh_token"))
        json_set_string(grant, "refreshToken", json_get_string(reply, "refresh_token"));
    json_set_int(grant, "expiresAt", lifetime ? wall_ms() + lifetime : 0);
    json_set_int(grant, "margin", MIN(EXPIRY_MARGIN_MS, lifetime / 2));
    cJSON_DeleteItemFromObjectCaseSensitive(grant, "refused");
}

int oauth_redeem(struct registration *registration, cJSON *grant, struct buf *form,
                 struct error *err)
{
    AUTO_JSON cJSON *request = cJSON_CreateObject(), *reply = NULL;
    SCOPED_SHIELD(); /* once it is sent the old token is spent, whoever has stopped waiting */

    url_add_field(form, "resource", json_get_string(grant, "resource"));
    json_append_string(cJSON_AddArrayToObject(request, "hidden"),
                       json_get_string(grant, "refreshToken"));
    int r = identify_client(registration, json_get(grant, "client"), form, request, err);
    json_set_string(request, "url", json_get_string(grant, "tokenEndpoint"));
    json_set_string(request, "form", buf_string(form));
    json_set(request, "spec", cJSON_Duplicate(registration->spec, true));
    if (r < 0 || (r = child_ask("redeem", request, &reply, err)) < 0)
        return r;
    take_tokens(grant, reply);
    return save(registration, grant, err);
}

static bool has_expired(const cJSON *grant, bool with_margin)
{
    int64_t at = json_get_int(grant, "expiresAt", 0);

    return at && wall_ms() >= at - (with_margin ? json_get_int(grant, "margin", 0) : 0);
}

static bool can_refresh(const cJSON *grant)
{
    return json_get_string(grant, "refreshToken") && !json_get(grant, "refused");
}

static bool is_rejected(const cJSON *grant, const char *rejected)
{
    return rejected && streq(rejected, json_get_string(grant, "accessToken"));
}

static bool needs_refresh(const cJSON *grant, const char *rejected)
{
    return can_refresh(grant) && (has_expired(grant, true) || is_rejected(grant, rejected));
}

/* Nothing is deleted: a refusal is only noted, and any other failure may pass. */
static int refresh(struct registration *registration, cJSON *grant, struct error *err)
{
    AUTO_BUF struct buf form = {0};

    url_add_field(&form, "grant_type", "refresh_token");
    url_add_field(&form, "refresh_token", json_get_string(grant, "refreshToken"));
    int r = oauth_redeem(registration, grant, &form, err);
    if (r != -EKEYREJECTED)
        return r < 0 ? error_wrap(err, r, "cannot refresh its authorization just now") : 0;
    json_set_string(grant, "refused", err->message);
    return save(registration, grant, err);
}

int oauth_token(struct registration *registration, const char *rejected, char **token,
                struct error *err)
{
    AUTO_JSON cJSON *grant = NULL;

    int r = oauth_load(registration, &grant, err);
    if (r == 0 && needs_refresh(grant, rejected)) {
        if ((r = fiber_lock(&registration->grant_lock)) < 0)
            return error_sys(err, r, "cannot refresh its authorization");
        cJSON_Delete(grant);
        r = oauth_load(registration, &grant, err);
        if (r == 0 && needs_refresh(grant, rejected))
            r = refresh(registration, grant, err);
        fiber_unlock(&registration->grant_lock);
        if (grant && !rejected && !has_expired(grant, false))
            r = 0; /* the old one is good for a little longer */
    }
    if (r == 0)
        *token =
            is_rejected(grant, rejected) ? NULL : xstrdup(json_get_string(grant, "accessToken"));
    return r;
}

int oauth_explain_refusal(struct registration *registration, const cJSON *refusal,
                          struct error *err)
{
    AUTO_FREE char *key = oauth_header_instead(registration);
    bool wants_scope = json_get_bool(refusal, "wantsScope", false);
    long status = (long)json_get_int(refusal, "status", 0);

    if (key && !oauth_has_grant(registration))
        return error_set(err, EACCES,
                         "it refused its credentials (HTTP %ld); the owner must run: berth secret "
                         "set mcp:%s:%s",
                         status, registration->name, key);
    if (status != 401 && !wants_scope)
        return error_set(err, EPERM, "it answered HTTP %ld: this is forbidden", status);
    record_set(&registration->challenge, json_get_string(refusal, "challenge"));
    return error_set(err, EACCES, "%s; the owner must run: berth mcp auth %s",
                     wants_scope ? "this needs a wider authorization"
                                 : "its authorization is missing or has expired",
                     registration->name);
}

cJSON *oauth_describe(const struct registration *registration)
{
    AUTO_JSON cJSON *grant = NULL;
    char time[UNITS_TEXT_SIZE];

    if (oauth_load(registration, &grant, IGNORE_ERROR) < 0 || !grant)
        return JSON_OF(
            {"state", json_string(oauth_has_grant(registration) ? "unreadable" : "none")});

    bool over = json_get(grant, "refused") || (has_expired(grant, false) && !can_refresh(grant));
    const char *unsaved = secrets_unsaved(registration->grant_name);
    int64_t end = json_get_int(grant, "expiresAt", 0);
    return JSON_OF({"state", json_string(over ? "expired" : "authorized")},
                   {"issuer", json_string(json_get_string(grant, "issuer"))},
                   {"scope", json_string(json_get_string(grant, "scope"))},
                   {"unsaved", unsaved ? json_string(unsaved) : NULL},
                   {"refreshable", json_bool(can_refresh(grant))},
                   {"expiresAt", end ? json_string(units_format_time(end, time)) : NULL});
}
