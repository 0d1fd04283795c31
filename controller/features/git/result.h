/* The RUN that git_fetch and git_push answer with. */
#pragma once

#include "lib/mcp/tool.h"

/* `started_at` is from now_ms. */
void git_result_set(struct call *call, int64_t exit_code, struct slice output, struct slice errors,
                    int64_t started_at);
