/*
 * The authorization endpoint: a client's request, the owner's code, the owner's choice, and the
 * redirect. A sign-in is an object of client_id, client_name, redirect_uri, state, code_challenge
 * and issuer, to which the choice adds workspaces and read_only.
 *
 * Anyone can register any redirect, so a browser is sent there only by a button, never for an
 * error.
 */
#include "controller/auth/access.h"
#include "controller/base/url.h"
#include "controller/features/oauth/client.h"
#include "controller/features/oauth/document.h"
#include "controller/features/oauth/oauth.h"
#include "controller/features/oauth/page.h"
#include "controller/features/oauth/pending.h"
#include "controller/features/oauth/sign_in.h"
#include "controller/workspace/workspace.h"
#include "lib/base/digest.h"

#define STATE_MAX 2048

static int check_query(const cJSON *query, struct error *err)
{
    struct slice challenge = slice_of(json_get_string(query, "code_challenge"));

    if (!json_get(query, "client_id"))
        return error_set(err, EINVAL,
                         "This is no request to sign in. Add %s/mcp to your client, and it opens "
                         "this page",
                         access_public_origin());
    if (slice_of(json_get_string(query, "state")).len > STATE_MAX)
        return error_set(err, EINVAL, "The client must send a state of at most %d bytes",
                         STATE_MAX);
    if (!streq(json_get_string(query, "response_type"), "code"))
        return error_set(err, EINVAL, "The client must ask for the response_type code");
    if (!streq(json_get_string(query, "code_challenge_method"), "S256") ||
        challenge.len != SHA256_BASE64URL_SIZE - 1 ||
        slice_span(challenge, LETTERS_AND_DIGITS "-_") != challenge.len)
        return error_set(err, EINVAL, "The client must use PKCE, with the method S256");
    if (!oauth_is_our_resource(json_get_string(query, "resource")))
        return error_set(err, EINVAL, "The client asks for another server. Give it the URL %s/mcp",
                         access_public_origin());
    return 0;
}

static int read_request(const char *text, cJSON **sign_in, struct error *err)
{
    if (slice_of(text).len > OAUTH_FORM_MAX)
        return error_set(err, E2BIG, "The client must send a query of at most %zu bytes",
                         OAUTH_FORM_MAX);

    AUTO_JSON cJSON *query = url_fields(text);
    AUTO_JSON cJSON *client = NULL;
    AUTO_FREE char *issuer = xstrdup(access_public_origin());
    const char *id = json_get_string(query, "client_id") ?: "";

    int r = check_query(query, err)
                ?: (oauth_is_document_url(id) ? oauth_document_get
                                              : oauth_client_from_id)(id, &client, err);
    if (r < 0)
        return r;

    const char *redirect = oauth_client_redirect(client, json_get_string(query, "redirect_uri"));
    if (!redirect)
        return error_set(err, EINVAL,
                         "The redirect_uri is not one that this client has registered");
    *sign_in = JSON_OF({"client_id", json_string(id)}, {"redirect_uri", json_string(redirect)},
                       {"client_name", json_string(json_get_string(client, "client_name"))},
                       {"state", json_string(json_get_string(query, "state"))},
                       {"code_challenge", json_string(json_get_string(query, "code_challenge"))},
                       {"issuer", json_string(issuer)});
    return 0;
}

/* With 303 the browser goes on by GET, and leaves the form behind. */
static void redirect(struct http_incoming *request, const cJSON *sign_in, const char *field,
                     const char *value)
{
    const char *uri = json_get_string(sign_in, "redirect_uri");
    AUTO_BUF struct buf query = {0};

    url_add_field(&query, field, value);
    url_add_field(&query, "state", json_get_string(sign_in, "state"));
    url_add_field(&query, "iss", json_get_string(sign_in, "issuer"));

    AUTO_FREE char *location =
        xasprintf("%s%c%s", uri, strchr(uri, '?') ? '&' : '?', buf_string(&query));
    http_add_header(request, "Location", location);
    http_add_header(request, "Cache-Control", "no-store");
    http_reply(request, MHD_HTTP_SEE_OTHER, NULL, slice_of(""));
}

static int read_workspaces(const cJSON *form, cJSON *names, struct error *err)
{
    const cJSON *field;

    cJSON_ArrayForEach(field, form) {
        AUTO_FREE char *typed = slice_to_string(slice_trim(slice_of(field->valuestring)));
        const char *name = streq(field->string, "new") && *typed
                               ? typed
                               : skip_prefix(field->string, PAGE_WORKSPACE_FIELD);

        if (name && workspace_check_name(name, err) < 0)
            return -EINVAL;
        if (name && !json_array_has(names, name))
            json_append_string(names, name);
    }
    if (!names->child || cJSON_GetArraySize(names) > CONFINED_TO_MAX)
        return error_set(err, EINVAL, "Choose from 1 to %d workspaces, or all of them",
                         CONFINED_TO_MAX);
    return 0;
}

static void take_choice(struct http_incoming *request, const cJSON *form)
{
    const char *ticket = json_get_string(form, "ticket");
    cJSON *sign_in = pending_find(PENDING_CHOICE, ticket);
    AUTO_JSON cJSON *names =
        streq(json_get_string(form, "reach"), "all") ? NULL : cJSON_CreateArray();
    char code[PENDING_SECRET_SIZE];
    struct error err;

    if (!sign_in) {
        page_refuse(request, MHD_HTTP_FORBIDDEN,
                    "It has been answered already, or took too long. Connect again in the client");
    } else if (json_get(form, "deny")) {
        redirect(request, sign_in, "error", "access_denied");
        cJSON_Delete(pending_take(PENDING_CHOICE, ticket));
    } else if (names && read_workspaces(form, names, &err) < 0) {
        page_ask_for_choice(request, sign_in, ticket, form, err.message);
    } else {
        JSON_SET(sign_in, {"workspaces", TAKE_PTR(names)},
                 {"read_only", json_bool(!streq(json_get_string(form, "may"), "change"))});
        pending_add(PENDING_EXCHANGE, pending_take(PENDING_CHOICE, ticket), code);
        redirect(request, sign_in, "code", code);
    }
}

/* The first page posts to its own address, so the client's request comes again with the code. */
static void take_code(struct http_incoming *request, const cJSON *form)
{
    AUTO_JSON cJSON *sign_in = NULL;
    char ticket[PENDING_SECRET_SIZE];
    struct error err;

    int r = read_request(request->query, &sign_in, &err);
    if (r < 0) {
        page_refuse(request, r == -EAGAIN ? MHD_HTTP_TOO_MANY_REQUESTS : MHD_HTTP_BAD_REQUEST,
                    err.message);
    } else if (json_get(form, "deny")) {
        redirect(request, sign_in, "error", "access_denied");
    } else if (!json_get(form, "code")) {
        page_ask_for_code(request, sign_in, NULL);
    } else if (!sign_in_spend(json_get_string(form, "code"))) {
        page_ask_for_code(request, sign_in,
                          "That code is wrong, or has ended. Check it, or make a new one");
    } else {
        pending_add(PENDING_CHOICE, cJSON_Duplicate(sign_in, true), ticket);
        page_ask_for_choice(request, sign_in, ticket, NULL, NULL);
    }
}

void oauth_serve_authorize(struct http_incoming *request)
{
    AUTO_JSON cJSON *form = streq(request->method, "POST") ? oauth_read_form(request) : NULL;

    (json_get(form, "ticket") ? take_choice : take_code)(request, form);
}
