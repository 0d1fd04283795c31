/* A push: of one branch, under its own name, to the recorded remote. It never forces or deletes. */
#pragma once

#include "controller/features/git/url.h"
#include "controller/workspace/workspace.h"

/* Gives a job's result. So does a push that the remote rejects, with a note. */
int push_branch(struct call *call, struct workspace *workspace, const struct git_url *url,
                struct error *err);
