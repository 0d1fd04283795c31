#include "controller/workspace/outward.h"

#include "controller/features/gateway/inside.h"
#include "controller/features/git/serve.h"
#include "controller/features/history/job_ends.h"
#include "controller/workspace/idle.h"

/* A stream opens with one small request, which names a method that takes it over. */
#define OPENING_MAX (16 * KIB)

static const struct mcp_method methods[] = {
    {"berth/git/remote", git_serve_remote, MCP_TAKES_STREAM},
    {"berth/gateway", inside_handle, MCP_TAKES_STREAM},
    {0},
};

/* Each runs in a fiber, with the workspace as its argument, and is cancelled when the link ends. */
static void (*const companions[])(void *workspace) = {
    idle_watch,
    inside_watch,
    job_ends_follow,
};

void outward_serve(struct stream *stream, void *workspace)
{
    static const struct mcp_server server = {.name = "berth",
                                             .capabilities = "{}",
                                             .methods = methods,
                                             .message_max = OPENING_MAX,
                                             .streams_only = true};

    mcp_serve_lines(stream, &server, workspace);
}

void outward_start_companions(struct workspace *workspace)
{
    for (size_t i = 0; i < ARRAY_SIZE(companions); i++)
        fiber_start(&workspace->link.companions, companions[i], workspace);
}
