#include "agent/methods.h"

#include <signal.h>

#define INIT_PID 1

int lease_handle(struct mcp_request *request, struct error *err)
{
    struct stream *stream;

    if (getppid() != INIT_PID || !streq(getenv("BERTH_PROFILE"), "hardened"))
        return error_set(err, EPERM, "only a hardened container can be leased");
    int r = mcp_accept(request, &stream, err);
    if (r < 0)
        return r;
    stream_discard(stream);
    kill(INIT_PID, SIGTERM);
    return 0;
}
