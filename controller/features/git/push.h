/* A push: of one branch, under its own name, to the recorded remote. It never forces or deletes. */
#pragma once

#include "controller/features/git/url.h"
#include "controller/workspace/workspace.h"

/* Adds a RUN to the call's result. A push that the remote rejects is a RUN too, with a note. */
int push_branch(struct call *call, struct workspace *workspace, const struct git_url *url,
                struct error *err);
