/* What a workstation's own git and git-lfs ask of the controller. See agent/git/helper.h. */
#pragma once

#include "controller/features/git/admit.h"

/*
 * berth/git/remote {url}. The answer is {brokered: false} unless the repository is admitted. Else
 * it is {brokered: true, address}, and the stream is taken over: a line says "fetch" or "push", and
 * the protocol of git-upload-pack or git-receive-pack follows.
 */
int serve_remote(struct mcp_request *request, struct error *err);

/*
 * berth/git/lfs {url, operation, oid, size}, for one object. The answer is {brokered: false} for an
 * upload that the remote has no need of. Else the stream is taken over. It carries the object, and
 * after an upload a line back, which is empty or says what failed.
 */
int serve_lfs(struct mcp_request *request, struct error *err);

/* It gives back `turn`. */
void serve_push(struct workspace *workspace, const struct git_url *url, enum admission admission,
                struct budget_share *turn, struct stream *client);

/* Waits for one of the workstation's few turns at git on the host. */
int serve_take_turn(const struct workspace *workspace, struct budget_share *turn,
                    struct error *err);

/* In place of a list of refs. Git shows it as the remote's error. */
void serve_refuse(struct stream *client, const char *why);
