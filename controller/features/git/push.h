/*
 * A push, whether git_push (push_tool.c) or plain `git push` (push_plain.c) asks for it. They
 * differ in how the objects come. The rules, the checks, the audit trail and the sending are all
 * here.
 */
#pragma once

#include "controller/features/git/lfs.h"
#include "controller/features/git/push_wire.h"
#include "controller/features/git/staging.h"

#define PUSH_EXPLANATION_MAX (8 * KIB)

struct push {
    struct workspace *workspace;
    const struct git_url *url; /* one that admit_check_writing has passed */
    const char *who, *client;  /* as in an audit event */
    struct push_request request;
    bool means_to_force;                            /* else a rewrite is left for git to reject */
    const struct rpc_progress *progress, *messages; /* as for a run */

    /* Puts the objects in the staging repository. It may still fill in the updates' ids. */
    int (*take_objects)(struct push *push, const struct staging *staging, struct error *err);
    const struct lfs_supplier *lfs_supplier; /* optional */

    struct mirror mirror;
    struct buf explanation; /* a line for each refusal by a rule */
    bool was_sent;
    struct git_run sending; /* then, what git on the host said */
};

/* Brings the mirror up to date. */
int push_prepare(struct push *push, struct error *err);

/* An update that has no refusal after a success has arrived. */
int push_carry_out(struct push *push, struct error *err);

void push_free(struct push *push);
