#include "controller/serve/delivery.h"

#include "lib/io/message_budget.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

/* A client that has not kept the pace for this long is dropped even if nobody is waiting. */
#define STALL_SECONDS_MAX 60

/* It lives as long as the socket's output refers to the reply, and so no longer than the socket. */
struct delivery {
    struct buf reply;
    struct budget_share share;
    struct bufferevent *socket;
    struct event *timer;
    size_t unsent; /* when the stall began */
    unsigned stalled_seconds;
};

void delivery_drop_client(struct bufferevent *socket)
{
    bufferevent_trigger_event(socket, BEV_EVENT_READING | BEV_EVENT_ERROR,
                              BEV_TRIG_DEFER_CALLBACKS);
}

static void on_second(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
    struct delivery *delivery = argument;
    size_t unsent = evbuffer_get_length(bufferevent_get_output(delivery->socket));
    size_t moved = delivery->unsent - MIN(delivery->unsent, unsent);
    void *connection = NULL;

    if (moved >= MESSAGE_PERIOD_BYTES) {
        delivery->unsent = unsent;
        delivery->stalled_seconds = 0;
        return;
    }
    bufferevent_getcb(delivery->socket, NULL, NULL, NULL, &connection); /* NULL once it is closed */
    if (++delivery->stalled_seconds < MESSAGE_PERIOD_SECONDS || !connection)
        return;
    if (delivery->stalled_seconds >= STALL_SECONDS_MAX ||
        message_is_in_the_way(&delivery->share, moved))
        delivery_drop_client(delivery->socket);
}

static void on_gone(UNUSED const void *data, UNUSED size_t len, void *argument)
{
    AUTO_FREE struct delivery *delivery = argument;

    event_free(delivery->timer);
    buf_free(&delivery->reply);
    budget_release(&delivery->share);
}

void delivery_add(struct evbuffer *out, struct bufferevent *socket, struct mcp_exchange *exchange)
{
    struct slice reply = buf_slice(&exchange->reply);

    if (!exchange->share.bytes) {
        evbuffer_add(out, reply.data, reply.len);
        return;
    }
    struct delivery *delivery = NEW(struct delivery);
    *delivery = (struct delivery){
        TAKE_VALUE(exchange->reply, (struct buf){0}), TAKE_SHARE(exchange->share), socket,
        event_new(fiber_event_base(), -1, EV_PERSIST, on_second, delivery), .unsent = reply.len};
    if (!delivery->timer ||
        evbuffer_add_reference(out, reply.data, reply.len, on_gone, delivery) < 0)
        abort(); /* out of memory, as in xmalloc */
    event_add(delivery->timer, &(struct timeval){.tv_sec = 1});
}
