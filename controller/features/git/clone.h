/*
 * A new workspace's clone. It is part of the workspace's first start, so every call waits for it,
 * and its failure is that start's. The record says `cloning` until it is whole, so that a clone
 * which the controller's end cut short is begun again.
 */
#pragma once

#include "controller/workspace/workspace.h"

/* Checks workspace_create's repository_url and branch, and sets them in a record. */
int clone_plan(struct record *record, const char *url, const char *branch, struct error *err);

/* Whether two recorded addresses, either of which may be NULL, name one repository. */
bool clone_is_same_repository(const char *a, const char *b);

/* Before the runtime is made, and once its link is up. Neither does anything unless `cloning`. */
int clone_download(struct workspace *workspace, const struct rpc_progress *progress,
                   struct error *err);
int clone_check_out(struct workspace *workspace, const struct rpc_progress *progress,
                    struct error *err);
