/* Reading the audit trail: workspace_history for assistants, and `berth audit` for the owner. */
#pragma once

#include "controller/base/feature.h"

extern const struct cli_verb audit_verb;

/* Records how each background job ended, so that this outlives its workstation. */
void job_ends_follow(void *workspace);
