/*
 * A new workspace's clone. It is part of the workspace's first start, so every call waits for it,
 * and its failure is that start's. The record says `filling` until it is whole, so that a clone
 * which the controller's end cut short is begun again.
 */
#pragma once

#include "controller/workspace/workspace.h"

/* These are the feature's hooks. The last two do nothing unless the record says `filling`. */
char *clone_suggest_name(const cJSON *arguments);
int clone_plan(cJSON *arguments, const struct workspace *existing,
               const struct principal *principal, struct error *err);
int clone_record(struct workspace *workspace, const cJSON *arguments, struct error *err);
int clone_download(struct workspace *workspace, const struct rpc_progress *progress,
                   struct error *err);
int clone_check_out(struct workspace *workspace, const struct rpc_progress *progress,
                    struct error *err);
