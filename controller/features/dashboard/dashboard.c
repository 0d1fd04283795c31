/* The dashboard: one page on which the owner sees what assistants did, and takes it back. */
#include "controller/audit/audit.h"
#include "controller/auth/access.h"
#include "controller/base/feature.h"
#include "controller/base/findings.h"
#include "controller/base/settings.h"
#include "controller/features/dashboard/calls.h"
#include "controller/features/dashboard/files.h"
#include "controller/features/dashboard/streams.h"
#include "controller/features/dashboard/verbs.h"
#include "controller/serve/http_server.h"
#include "controller/serve/mcp_http.h"
#include "controller/serve/route.h"

#define PATH "/dashboard/"
#define API_PATH PATH "api/"
#define BODY_MAX (16 * KIB)

static bool serves_public;

static bool is_served(struct http_incoming *request)
{
    return serves_public || !route_is_public(request);
}

static void serve_file(struct http_incoming *request)
{
    files_serve(request, skip_prefix(request->path, PATH));
}

static void redirect(struct http_incoming *request)
{
    http_add_header(request, "Location", PATH);
    http_reply(request, MHD_HTTP_FOUND, NULL, SLICE_NONE);
}

static void refuse(struct http_incoming *request, int r, const struct error *err)
{
    if (r == -EACCES)
        route_turn_away(request, MHD_HTTP_UNAUTHORIZED, err->message);
    else
        mcp_http_refuse(request, MHD_HTTP_SERVICE_UNAVAILABLE, err->message);
}

static void sign_in(struct http_incoming *request)
{
    char token[LOGIN_SECRET_SIZE];
    struct error err;

    int r = login_begin(request, token, &err);
    if (r < 0) {
        refuse(request, r, &err);
        return;
    }
    audit_record(&(struct audit_event){.who = CALLS_PRINCIPAL.via, .action = "sign_in"});

    AUTO_JSON cJSON *answer = JSON_OF({"token", json_string(token)});
    route_reply_json(request, MHD_HTTP_OK, answer);
}

static int sign_out(const struct login *login, struct error *err)
{
    int r = login_end(login, err);

    streams_end(login);
    return r;
}

static void serve_api(struct http_incoming *request)
{
    const char *name = skip_prefix(request->path, API_PATH);
    struct login login;
    struct error err;

    int r = login_find(request, &login, &err);
    if (r < 0) {
        refuse(request, r, &err);
        return;
    }
    http_trust(request);
    if (streq(name, "call"))
        calls_serve(request);
    else if (streq(name, "open"))
        streams_open(request, &login);
    else if (streq(name, "send"))
        streams_send(request, &login);
    else if (!streq(name, "sign-out"))
        mcp_http_refuse(request, MHD_HTTP_NOT_FOUND, "the dashboard has no such request");
    else if ((r = sign_out(&login, &err)) < 0)
        refuse(request, r, &err);
    else
        http_reply(request, MHD_HTTP_NO_CONTENT, NULL, SLICE_NONE);
}

/* The code follows a #, so that it is in no request line, and no proxy's log. */
static int make_link(struct mcp_request *request, struct error *err)
{
    bool is_public = slice_is(json_member(request->params, "public"), "true");
    AUTO_FREE char *local = http_server_url();
    char code[LOGIN_SECRET_SIZE];

    settings_refresh();
    if (is_public && !(serves_public && access_public_origin()))
        return error_set(err, EINVAL,
                         "the dashboard is served only on this machine; to change that, set "
                         "BERTH_PUBLIC_URL and BERTH_DASHBOARD_PUBLIC=true");
    *strrchr(local, '/') = '\0';

    AUTO_FREE char *origin = xstrdup(is_public ? access_public_origin() : local);
    int r = login_make_code(code, err);
    if (r < 0)
        return r;

    AUTO_JSON cJSON *result = JSON_OF({"url", json_format("%s" PATH "#code=%s", origin, code)});
    return json_print(&request->result, result);
}

static int sign_all_out(UNUSED struct mcp_request *request, struct error *err)
{
    return sign_out(NULL, err);
}

/* A terminal that was opened at the public URL must not outlast the owner's consent. */
static void follow_setting(void)
{
    if (!serves_public)
        streams_end(NULL);
}

static void check_terminal(cJSON *findings)
{
    if (!files_have_terminal())
        found_warning(findings, "dashboard",
                      "use `berth shell`; or in Berth's source, remove build/xterm, and build and "
                      "install it again with Debian's mirror in reach, or with XTERM=FOLDER",
                      "it has no terminal, since Berth was built without xterm.js 5");
}

/* clang-format off */
static const struct setting dashboard_table[] = {
    {"BERTH_DASHBOARD_PUBLIC", SETTING_BOOL, &serves_public, "false", .flags = SETTING_LIVE,
     .changed = follow_setting,
     .help = "whether the dashboard is served at BERTH_PUBLIC_URL and ALLOWED_HOSTS too"},
    {0},
};
/* clang-format on */

#define WHERE_ALLOWED .reach = ROUTE_PUBLIC, .is_served = is_served

const struct feature dashboard_feature = {
    .name = "dashboard",
    .verbs = CLI_VERBS(&open_verb),
    .settings = dashboard_table,
    .check = check_terminal,
    .routes = ROUTES({API_PATH "sign-in", "POST", sign_in, WHERE_ALLOWED},
                     {API_PATH, "POST", serve_api, WHERE_ALLOWED, .body_max = BODY_MAX},
                     {PATH, "GET, HEAD", serve_file, WHERE_ALLOWED},
                     {"/dashboard", "GET, HEAD", redirect, WHERE_ALLOWED}),
    .owner_methods = METHODS({DASHBOARD_LINK_METHOD, make_link, 0},
                             {DASHBOARD_SIGN_OUT_METHOD, sign_all_out, 0}),
    .migrations = MIGRATIONS("CREATE TABLE dashboard_logins ("
                             "  hash TEXT PRIMARY KEY, is_code INTEGER NOT NULL,"
                             "  expires_at INTEGER NOT NULL)"),
};
