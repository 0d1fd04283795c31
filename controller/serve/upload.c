#include "controller/serve/upload.h"

#include "controller/serve/delivery.h"
#include "lib/io/message_budget.h"
#include "lib/mcp/mcp.h"

#include <event2/bufferevent.h>
#include <event2/event.h>

/* More than the gate lets any request reach. */
#define REQUEST_SHARE_MAX (MCP_MESSAGE_MAX + MIB)

/* Its fiber frees it. */
struct upload {
    struct bufferevent *socket; /* NULL once it has ended */
    size_t received;
    struct budget_share share;
    struct fiber *fiber;
    struct waitq changed;
};

static bool needs_more(const struct upload *upload)
{
    return upload->received > upload->share.bytes && upload->share.bytes < REQUEST_SHARE_MAX;
}

static void watch_for_a_period(struct upload *upload)
{
    size_t before = upload->received;
    SCOPED_TIMEOUT(MESSAGE_PERIOD_SECONDS * 1000);

    if (fiber_wait(&upload->changed) == -ETIMEDOUT && upload->socket &&
        message_is_in_the_way(&upload->share, upload->received - before))
        delivery_drop_client(upload->socket);
}

static void run_upload(void *argument)
{
    AUTO_FREE struct upload *upload = argument;

    upload->fiber = fiber_self();
    while (upload->socket && fiber_status() == 0) {
        if (!needs_more(upload))
            watch_for_a_period(upload);
        else if (message_reserve(&message_requests, REQUEST_SHARE_MAX, &upload->share) == 0 &&
                 upload->socket)
            bufferevent_enable(upload->socket, EV_READ);
    }
    budget_release(&upload->share);
}

void upload_note(struct upload **upload, struct bufferevent *socket, size_t received)
{
    if (received <= MESSAGE_SMALL_MAX)
        return;
    if (!*upload) {
        *upload = NEW(struct upload);
        (*upload)->socket = socket;
        fiber_start(NULL, run_upload, *upload);
    }
    (*upload)->received = received;
    if (needs_more(*upload)) {
        bufferevent_disable(socket, EV_READ);
        fiber_wake(&(*upload)->changed);
    }
}

struct budget_share upload_end(struct upload **upload)
{
    struct upload *ended = TAKE_PTR(*upload);

    if (!ended)
        return (struct budget_share){0};
    ended->socket = NULL;
    if (ended->fiber)
        fiber_cancel(ended->fiber);
    budget_shrink(&ended->share, ended->received);
    return TAKE_SHARE(ended->share);
}
