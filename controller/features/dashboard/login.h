/*
 * Who is signed in to the dashboard. `berth open` gets a code, which the page trades once for a
 * token. Both are stored only as hashes. The page sends its token in a header and has no cookie,
 * since a browser would send a cookie to every port of this machine, which workstations serve too.
 */
#pragma once

#include "controller/serve/http.h"
#include "lib/base/digest.h"

#define LOGIN_SECRET_SIZE (48 + 1)
#define LOGIN_CODE_MINUTES 5

struct login {
    char hash[SHA256_HEX_SIZE];
    int64_t expires_at;
};

int login_make_code(char code[LOGIN_SECRET_SIZE], struct error *err);

/* Each fails with -EACCES if the request bears no valid code, or token. */
int login_begin(struct http_incoming *request, char token[LOGIN_SECRET_SIZE], struct error *err);
int login_find(struct http_incoming *request, struct login *login, struct error *err);

/* With NULL, ends every login and code. */
int login_end(const struct login *login, struct error *err);
