/* The owner's policy on a repository: whether it may be reached, and with which token. */
#pragma once

#include "controller/features/git/url.h"
#include "lib/base/buf.h"

struct git_remote {
    struct git_url url;
    char *token;          /* NULL unless it is meant for this repository */
    char *authorization;  /* the token as that header has it */
    bool is_of_host;      /* it is from BERTH_GIT_TOKENS */
    const char *withheld; /* otherwise why not, and what the owner can do */
};

/* Fails unless the host is allowed. Reads the token afresh. */
int git_remote_open(const struct git_url *url, struct git_remote *remote, struct error *err);
void git_remote_close(struct git_remote *remote);
#define AUTO_REMOTE CLEANUP(git_remote_close)

/* Overwrites the token in what a server has said. */
void git_remote_mask(const struct git_remote *remote, struct buf *text);
bool git_remote_shows_token(const struct git_remote *remote, const char *text);

/* What to do about git's complaint, or NULL if it is none that we know. */
const char *git_remote_advice(const struct git_remote *remote, const char *complaint);

/* Asks the host, and returns 1 or 0. For an empty repository, of which git before 2.41 cannot tell.
 */
int git_remote_uses_sha256(struct git_remote *remote, struct error *err);

/*
 * Host git follows no redirect, since it would take the token along. This asks where the server
 * points, and makes that the remote, under the same policy as an address that was typed.
 */
bool git_remote_was_redirected(const char *complaint);
int git_remote_follow(struct git_remote *remote, struct error *err);
