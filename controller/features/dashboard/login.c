#include "controller/features/dashboard/login.h"

#include "controller/base/database.h"
#include "controller/serve/http_server.h"
#include "controller/serve/route.h"
#include "lib/linux/tcp_peer.h"

#define CODE_MS (LOGIN_CODE_MINUTES * 60 * 1000)
#define LOGIN_MS (24 * 60 * 60 * 1000)

/*
 * A secret holds only for this port. Once the controller has moved to another, a workstation may
 * serve a page on this one, and read what browsers have stored for it.
 */
static void hash_secret(struct slice secret, char hash[SHA256_HEX_SIZE])
{
    AUTO_FREE char *bound = xasprintf("%u %.*s", http_server_port(), (int)secret.len, secret.data);

    digest_sha256_hex(slice_of(bound), hash);
}

static cJSON *hash_of(struct slice secret)
{
    char hash[SHA256_HEX_SIZE];

    hash_secret(secret, hash);
    return json_string(hash);
}

int login_make_code(char code[LOGIN_SECRET_SIZE], struct error *err)
{
    random_hex(code, LOGIN_SECRET_SIZE);

    AUTO_JSON cJSON *params =
        JSON_OF({"hash", hash_of(slice_of(code))}, {"now", json_int(wall_ms())},
                {"until", json_int(wall_ms() + CODE_MS)});
    return database_query("INSERT INTO dashboard_logins VALUES (:hash, true, :until);"
                          "DELETE FROM dashboard_logins WHERE expires_at <= :now",
                          params, NULL, err);
}

static int find(struct slice secret, bool is_code, struct login *login, struct error *err)
{
    AUTO_JSON cJSON *rows = NULL;
    AUTO_JSON cJSON *params = JSON_OF({"hash", hash_of(secret)}, {"is_code", json_int(is_code)},
                                      {"now", json_int(wall_ms())});

    int r = database_query("SELECT expires_at FROM dashboard_logins"
                           "  WHERE hash = :hash AND is_code = :is_code AND expires_at > :now",
                           params, &rows, err);
    if (r < 0)
        return r;
    if (!rows->child)
        return error_set(err, EACCES, "%s; run `berth open`",
                         is_code ? "this link has been used or has expired"
                                 : "this browser is not signed in");
    hash_secret(secret, login->hash);
    login->expires_at = json_get_int(rows->child, "expires_at", 0);
    return 0;
}

static struct slice borne_by(struct http_incoming *request)
{
    struct slice header = http_get_header(request, "Authorization");

    return slice_eat(&header, "Bearer ") ? header : slice_of("");
}

/*
 * Root may be a relay, as Docker's and WSL's are, and could read the data folder anyway. Behind a
 * published port, the peer has no socket here, and so no user.
 */
static int check_user(struct http_incoming *request, struct error *err)
{
    uid_t user;

    int r = tcp_peer_user(http_socket(request), &user);
    if (r < 0)
        return error_set(err, EACCES,
                         "cannot tell whose browser this is (%s); run `berth open` again, and if "
                         "this stays, load the kernel's module tcp_diag",
                         strerror(-r));
    if (r > 0 && user && user != getuid())
        return error_set(err, EACCES,
                         "this browser is another user's; run `berth open` again, and open "
                         "the link as the user who runs Berth");
    return 0;
}

/* The code's row becomes the token's in one statement, so of two who bring it only one gets in. */
int login_begin(struct http_incoming *request, char token[LOGIN_SECRET_SIZE], struct error *err)
{
    struct login code;

    int r = find(borne_by(request), true, &code, err);
    if (r < 0)
        return r;

    /* Any of them can read the link in a browser's command line. They get only one try. */
    if (!route_is_public(request) && (r = check_user(request, err)) < 0)
        return login_end(&code, err) ?: r;
    random_hex(token, LOGIN_SECRET_SIZE);

    AUTO_JSON cJSON *params =
        JSON_OF({"code", json_string(code.hash)}, {"token", hash_of(slice_of(token))},
                {"until", json_int(wall_ms() + LOGIN_MS)});
    return database_query("UPDATE dashboard_logins"
                          "  SET hash = :token, is_code = false, expires_at = :until"
                          "  WHERE hash = :code",
                          params, NULL, err)
               ?: find(slice_of(token), false, &code, err);
}

int login_find(struct http_incoming *request, struct login *login, struct error *err)
{
    return find(borne_by(request), false, login, err);
}

int login_end(const struct login *login, struct error *err)
{
    AUTO_JSON cJSON *params = JSON_OF({"hash", login ? json_string(login->hash) : NULL});

    return database_query("DELETE FROM dashboard_logins WHERE :hash IS NULL OR hash = :hash",
                          params, NULL, err);
}
