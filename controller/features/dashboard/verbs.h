/* `berth open`, and the methods by which it asks the daemon. */
#pragma once

#include "lib/cli/cli.h"

/* Not tools, whose results the audit trail would keep. The first takes {public}, and gives {url}.
 */
#define DASHBOARD_LINK_METHOD "berth/dashboard/link"
#define DASHBOARD_SIGN_OUT_METHOD "berth/dashboard/sign-out"

extern const struct cli_verb open_verb;
