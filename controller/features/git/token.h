/* What the form of the owner's token tells: whose it is, and how its host wants it presented. */
#pragma once

#include "controller/features/git/url.h"
#include "lib/base/slice.h"

enum git_provider {
    GIT_PROVIDER_UNKNOWN,
    GIT_PROVIDER_GITHUB,
    GIT_PROVIDER_GITLAB,
    GIT_PROVIDER_BITBUCKET,
};

enum git_provider git_token_provider(const char *token);

/*
 * The value of the Authorization header, for the caller to free. `user` is the owner's choice of a
 * user name, or NULL.
 */
char *git_token_authorization(const char *token, const char *user, const struct git_url *url);

/* An entry of BERTH_GIT_TOKENS. It borrows the list's bytes. */
struct git_login {
    struct slice host, user, token; /* the user may be empty */
};

/* Takes the next entry and returns 1, or 0 at the end. An error repeats nothing of the list. */
int git_logins_next(struct slice *list, struct git_login *login, struct error *err);
int git_logins_check(const char *list, struct error *err);
