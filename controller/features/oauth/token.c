/*
 * The token endpoint, and revoking by the client.
 *
 * A grant's refresh tokens all begin alike, with its *family*. Using one spends all that the grant
 * has, and gives a new one. One that was spent a moment ago still works, since its answer may have
 * been lost. Any other of the family means that two parties have it, so the grant is revoked. Thus
 * no spent token needs to be kept for long.
 */
#include "controller/audit/audit.h"
#include "controller/auth/access.h"
#include "controller/auth/grant.h"
#include "controller/base/database.h"
#include "controller/base/url.h"
#include "controller/features/oauth/oauth.h"
#include "controller/features/oauth/pending.h"
#include "controller/serve/clients.h"
#include "controller/workspace/workspace.h"
#include "lib/base/digest.h"
#include "lib/base/log.h"

#include <ctype.h>

#define ACCESS_SECONDS 3600
#define UNUSED_GRANT_MS ((int64_t)90 * 24 * 60 * 60 * 1000)
#define RETRY_GRACE_MS ((int64_t)60 * 1000)
#define REFRESH_TOKENS_KEPT 16
#define FAMILY_LEN (sizeof(CLIENT_TOKEN_PREFIX) - 1 + CLIENT_TOKEN_DIGITS / 2)
#define VERIFIER_MIN 43
#define VERIFIER_MAX 128
#define NAME_NUMBER_ROOM 4

/* A failure with this errno is the client's, and its words are for the client. */
#define EGRANT EKEYREJECTED

/* One request at a time, so that no code or token is spent twice. */
static struct fiber_lock turn;

static cJSON *hash_of(struct slice secret)
{
    char hash[SHA256_HEX_SIZE];

    digest_sha256_hex(secret, hash);
    return json_string(hash);
}

static cJSON *keys_of(const char *refresh_token)
{
    return JSON_OF({"hash", hash_of(slice_of(refresh_token))},
                   {"family", hash_of(slice_head(slice_of(refresh_token), FAMILY_LEN))});
}

/* `row` has grant_id, client_id and issuer. `earlier` is the refresh token that is replaced. */
static int issue(const cJSON *row, const char *earlier, cJSON *reply, struct error *err)
{
    static const char sql[] =
        "INSERT INTO oauth_grants VALUES (:id, :family, :client_id, :issuer, :until)"
        "  ON CONFLICT (grant_id) DO UPDATE SET expires_at = :until;"
        "UPDATE oauth_refresh_tokens SET spent_at = :now"
        "  WHERE grant_id = :id AND spent_at IS NULL AND NOT :is_retry;"
        "INSERT INTO oauth_refresh_tokens VALUES (:hash, :id, NULL);"
        "DELETE FROM oauth_refresh_tokens WHERE rowid IN (SELECT rowid FROM oauth_refresh_tokens"
        "  WHERE grant_id = :id ORDER BY rowid DESC LIMIT -1 OFFSET :kept)";
    char access[GRANT_TOKEN_SIZE], refresh[GRANT_TOKEN_SIZE];
    const char *id = json_get_string(row, "grant_id");

    grant_make_token(access);
    grant_make_token(refresh);
    if (earlier)
        memcpy(refresh, earlier, FAMILY_LEN);
    AUTO_JSON cJSON *params =
        JSON_SET(keys_of(refresh), {"id", json_string(id)}, {"now", json_int(wall_ms())},
                 {"client_id", json_string(json_get_string(row, "client_id"))},
                 {"issuer", json_string(json_get_string(row, "issuer"))},
                 {"until", json_int(wall_ms() + UNUSED_GRANT_MS)},
                 {"is_retry", json_bool(json_get_int(row, "spent_at", 0))},
                 {"kept", json_int(REFRESH_TOKENS_KEPT)});
    JSON_SET(reply, {"access_token", json_string(access)}, {"token_type", json_string("Bearer")},
             {"expires_in", json_int(ACCESS_SECONDS)}, {"refresh_token", json_string(refresh)});
    return grant_add_token(id, access, (int64_t)ACCESS_SECONDS * 1000, err)
               ?: database_query(sql, params, NULL, err);
}

static int revoke_grant(const char *grant, const char *why, struct error *err)
{
    AUTO_JSON cJSON *detail = JSON_OF({"reason", json_string(why)});
    struct principal client;

    if (!grant_by_id(grant, &client))
        return 0;
    audit_record(
        &(struct audit_event){"http", "revoke", .detail = detail, .client = client.client});
    return clients_revoke(&client, NULL, err);
}

static int refuse_reuse(const char *grant, const char *why, struct error *err)
{
    return revoke_grant(grant, why, err)
               ?: error_set(err, EGRANT, "%s, so access is revoked; sign in again", why);
}

static int revoke_expired(struct error *err)
{
    AUTO_JSON cJSON *now = JSON_OF({"now", json_int(wall_ms())}), *rows = NULL;
    const cJSON *row;

    int r = database_query("SELECT grant_id FROM oauth_grants WHERE expires_at < :now", now, &rows,
                           err);
    cJSON_ArrayForEach(row, rows)
        r = r ?: revoke_grant(json_get_string(row, "grant_id"), "it went unused", err);
    return r;
}

/* What the client calls itself, as a name for `berth token`. */
static void name_of(const cJSON *sign_in, char name[CLIENT_NAME_MAX + 1])
{
    AUTO_FREE char *words = workspace_name_from(json_get_string(sign_in, "client_name"));
    struct slice start =
        slice_head(slice_of(words ?: "client"), CLIENT_NAME_MAX - NAME_NUMBER_ROOM);

    start.len -= slice_ends_with(start, "-");
    slice_copy(start, name, CLIENT_NAME_MAX + 1);
    for (char *c = name; *c; c++)
        *c = (char)tolower((unsigned char)*c);
}

/* Sets the sign-in's grant_id. */
static int make_grant(cJSON *sign_in, cJSON *reply, struct error *err)
{
    const char *redirect = json_get_string(sign_in, "redirect_uri");
    AUTO_FREE char *from = slice_to_string(SLICE(redirect, url_origin_length(redirect)));
    char name[CLIENT_NAME_MAX + 1];
    struct grant_terms terms = {name, true, json_get(sign_in, "workspaces"),
                                json_get_bool(sign_in, "read_only", true), from};
    struct principal client;

    name_of(sign_in, name);
    int r = revoke_expired(err) ?: grant_create(&terms, &client, err);
    if (r < 0)
        return r;
    json_set_string(sign_in, "grant_id", client.grant);
    if ((r = issue(sign_in, NULL, reply, err)) < 0) {
        grant_delete(client.grant, IGNORE_ERROR);
        return r;
    }

    AUTO_JSON cJSON *detail = JSON_OF({"redirect", json_string(redirect)},
                                      {"workspaces", cJSON_Duplicate(terms.workspaces, true)},
                                      {"readOnly", json_bool(terms.read_only)});
    audit_record(
        &(struct audit_event){"http", "sign_in", .detail = detail, .client = client.client});
    return 0;
}

/* `issued` is a sign-in, or a row of oauth_grants. */
static bool is_issued_to(const cJSON *issued, const cJSON *form)
{
    return issued &&
           streq(json_get_string(issued, "client_id"), json_get_string(form, "client_id")) &&
           streq(json_get_string(issued, "issuer"), access_public_origin());
}

static bool meets_challenge(const cJSON *sign_in, struct slice verifier)
{
    char challenge[SHA256_BASE64URL_SIZE];

    digest_sha256_base64url(verifier, challenge);
    return verifier.len >= VERIFIER_MIN && verifier.len <= VERIFIER_MAX &&
           streq(challenge, json_get_string(sign_in, "code_challenge"));
}

static int exchange_code(const cJSON *form, cJSON *reply, struct error *err)
{
    const char *code = json_get_string(form, "code");
    const char *redirect = json_get_string(form, "redirect_uri");
    AUTO_JSON cJSON *sign_in = cJSON_Duplicate(pending_find(PENDING_EXCHANGE, code), true);

    if (!is_issued_to(sign_in, form) ||
        (redirect && !streq(redirect, json_get_string(sign_in, "redirect_uri"))))
        return error_set(err, EGRANT, "the code has ended, or is for another client or redirect");
    if (!meets_challenge(sign_in, slice_of(json_get_string(form, "code_verifier") ?: "")))
        return error_set(err, EGRANT, "code_verifier does not match the code_challenge");
    if (json_get(sign_in, "grant_id"))
        return refuse_reuse(json_get_string(sign_in, "grant_id"),
                            "its authorization code was used twice", err);

    int r = make_grant(sign_in, reply, err);
    if (r == 0 && pending_find(PENDING_EXCHANGE, code))
        json_set_string(pending_find(PENDING_EXCHANGE, code), "grant_id",
                        json_get_string(sign_in, "grant_id"));
    return r;
}

/* *row is NULL if the token is of no family. Its `hash` is null if the token itself is not known.
 */
static int find_family(const char *refresh_token, cJSON **row, struct error *err)
{
    AUTO_JSON cJSON *keys = keys_of(refresh_token), *rows = NULL;

    int r = database_query("SELECT g.*, t.hash, t.spent_at FROM oauth_grants g"
                           "  LEFT JOIN oauth_refresh_tokens t ON t.hash = :hash"
                           "  WHERE family = :family",
                           keys, &rows, err);
    if (r == 0)
        *row = cJSON_DetachItemFromArray(rows, 0);
    return r;
}

static int refresh(const cJSON *form, cJSON *reply, struct error *err)
{
    const char *token = json_get_string(form, "refresh_token") ?: "";
    AUTO_JSON cJSON *row = NULL;

    int r = find_family(token, &row, err);
    if (r < 0)
        return r;
    if (!is_issued_to(row, form) || json_get_int(row, "expires_at", 0) < wall_ms())
        return error_set(err, EGRANT, "the refresh token has ended or was revoked; sign in again");
    if (!json_get_string(row, "hash") ||
        wall_ms() - json_get_int(row, "spent_at", wall_ms()) > RETRY_GRACE_MS)
        return refuse_reuse(json_get_string(row, "grant_id"),
                            "a spent refresh token was used again", err);
    return issue(row, token, reply, err);
}

static int revoke_by_token(const cJSON *form, UNUSED cJSON *reply, struct error *err)
{
    const char *token = json_get_string(form, "token");
    AUTO_JSON cJSON *row = NULL;
    struct principal client;

    if (grant_by_token(slice_of(token), true, &client))
        return revoke_grant(client.grant, "the client signed out", err);
    return find_family(token, &row, err)
               ?: revoke_grant(json_get_string(row, "grant_id") ?: "", "the client signed out",
                               err);
}

static void answer(struct http_incoming *request, const cJSON *form,
                   int (*handle)(const cJSON *form, cJSON *reply, struct error *err))
{
    AUTO_JSON cJSON *reply = cJSON_CreateObject();
    struct error err;

    if (fiber_lock(&turn) < 0)
        return;
    int r = handle(form, reply, &err);
    fiber_unlock(&turn);
    if (r == 0) {
        route_reply_json(request, MHD_HTTP_OK, reply);
    } else if (r == -EGRANT) {
        audit_record_stranger(err.message);
        oauth_refuse(request, MHD_HTTP_BAD_REQUEST, "invalid_grant", err.message);
    } else {
        log_line("cannot answer %s: %s", request->path, err.message);
        oauth_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, "temporarily_unavailable",
                     "the controller cannot store this now; its log says why");
    }
}

void oauth_serve_token(struct http_incoming *request)
{
    AUTO_JSON cJSON *form = oauth_read_form(request);
    const char *type = json_get_string(form, "grant_type");

    if (!type || !json_get(form, "client_id"))
        oauth_refuse(request, MHD_HTTP_BAD_REQUEST, "invalid_request",
                     "send a form with grant_type and client_id, and no field twice");
    else if (!oauth_is_our_resource(json_get_string(form, "resource")))
        oauth_refuse(request, MHD_HTTP_BAD_REQUEST, "invalid_target", "resource is another server");
    else if (streq(type, "authorization_code"))
        answer(request, form, exchange_code);
    else if (streq(type, "refresh_token"))
        answer(request, form, refresh);
    else
        oauth_refuse(request, MHD_HTTP_BAD_REQUEST, "unsupported_grant_type",
                     "use authorization_code or refresh_token");
}

/* A token that is not known is no error (RFC 7009). */
void oauth_serve_revoke(struct http_incoming *request)
{
    AUTO_JSON cJSON *form = oauth_read_form(request);

    if (json_get(form, "token"))
        answer(request, form, revoke_by_token);
    else
        oauth_refuse(request, MHD_HTTP_BAD_REQUEST, "invalid_request", "send a form with token");
}
