/*
 * The scratch sandbox: where code runs when no workspace is named. It is made on first use,
 * hardened, and removed when idle. It keeps nothing, so what is written to its /output goes to the
 * owner.
 */
#pragma once

#include "controller/workspace/workspace.h"

bool scratch_is(const struct workspace *workspace);

/* The workspace_id that a call of `tool` stands for when it gives none; NULL for the usual one. */
const char *scratch_implied_by(const struct tool *tool, const struct principal *caller);

int scratch_resolve(enum workspace_default fallback, struct workspace **workspace,
                    struct error *err);

/* In place of workspace->notice: what a new sandbox lacks, for the caller to free; or NULL. */
char *scratch_take_notice(struct workspace *workspace);

/* After the call: hands over new files, and adds a block that names them to request->result. */
void scratch_hand_over(struct workspace *workspace, struct mcp_request *request);

/* Hands over what is left, and removes the sandbox. If the first fails, it stays. */
int scratch_expire(struct workspace *workspace, struct error *err);

/* At the controller's end, if there is one. No later controller knows it, so it goes either way. */
void scratch_close(void);
