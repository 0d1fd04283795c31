/*
 * The names that git is given on the host: addresses of repositories, and branches. Both come from
 * an assistant or a repository, so only forms with one possible reading are let through.
 */
#pragma once

#include "lib/base/error.h"

#define GIT_HOST_MAX 256
#define GIT_PATH_MAX 512
#define GIT_BRANCH_MAX 250
#define GIT_SHA1_DIGITS 40
#define GIT_SHA256_DIGITS 64

struct git_url {
    bool is_plain; /* http, which only loopback may use */
    bool is_loopback;
    char host[GIT_HOST_MAX + 8];                 /* in lower case, with any port but the usual */
    char origin[GIT_HOST_MAX + 16];              /* "https://github.com" */
    char repository[GIT_PATH_MAX];               /* "owner/name", without ".git" */
    char text[GIT_HOST_MAX + GIT_PATH_MAX + 24]; /* what git is given */
};

/* SSH forms and a missing scheme mean HTTPS. An error never repeats a password. */
int git_url_parse(const char *text, struct git_url *url, struct error *err);

/* The same for a submodule's address, which may be relative to its parent's. */
int git_url_resolve(const struct git_url *parent, const char *text, struct git_url *url,
                    struct error *err);

bool git_url_same(const struct git_url *a, const struct git_url *b);

int git_check_branch(const char *name, struct error *err);
