#include "controller/features/ports/forward.h"

#include "controller/workspace/lifecycle.h"
#include "lib/base/log.h"
#include "lib/io/net.h"

/* More than this wait in the kernel's backlog. */
#define PORT_CONNECTIONS_MAX 512

/* More than this are refused, so that the channel always has streams left for calls. */
#define WORKSPACE_CONNECTIONS_MAX 768

/* For so long after a connection has woken a workstation, its services may still be starting. */
#define SERVER_START_MS (30 * 1000)

#define DIAL_TIMEOUT_MS (15 * 1000)
#define RELISTEN_MS 1000

struct forward_list forwards = TAILQ_HEAD_INITIALIZER(forwards);

static unsigned count_connections(const char *workspace_id)
{
    const struct forward *forward;
    unsigned count = 0;

    TAILQ_FOREACH(forward, &forwards, entry)
        if (streq(forward->workspace_id, workspace_id))
            count += forward->connections;
    return count;
}

static int wake(struct workspace *workspace, struct error *err)
{
    bool was_up = workspace->link.up;
    struct forward *forward;

    int r = workspace_wake(workspace, NULL, err);
    if (r < 0 && r != -ECANCELED)
        log_line("refused a connection: %s", err->message);
    if (r == 0 && !was_up)
        TAILQ_FOREACH(forward, &forwards, entry)
            if (streq(forward->workspace_id, workspace->record.id))
                forward->starting_until = now_ms() + SERVER_START_MS;
    return r;
}

static int dial(struct forward *forward, struct workspace *workspace, struct stream **inside,
                struct error *err)
{
    int64_t wait_ms = MAX(forward->starting_until - now_ms(), 0);
    AUTO_JSON cJSON *params =
        JSON_OF({"port", json_int(forward->port)}, {"waitMs", json_int(wait_ms)});
    SCOPED_TIMEOUT(wait_ms + DIAL_TIMEOUT_MS);

    int r = link_open_stream(workspace, "berth/dial", params, inside, NULL, err);
    if (r == 0)
        forward->starting_until = 0;
    return r;
}

static int carry(struct forward *forward, struct stream *client)
{
    struct workspace *found = workspace_find(forward->workspace_id);
    AUTO_WORKSPACE struct workspace *workspace = found ? workspace_ref(found) : NULL;
    AUTO_STREAM struct stream *inside = NULL;
    struct error err;

    if (!workspace || count_connections(forward->workspace_id) > WORKSPACE_CONNECTIONS_MAX)
        return -ECONNREFUSED;
    return wake(workspace, &err)
               ?: dial(forward, workspace, &inside, &err) ?: stream_splice(client, inside);
}

static void serve_connection(struct stream *client, void *argument)
{
    struct forward *forward = argument;

    forward->connections++;
    if (carry(forward, client) < 0)
        stream_socket_abort(client);
    forward->connections--;
}

static bool has_listener(struct forward *forward)
{
    struct error err;

    if (forward->listener >= 0)
        return true;
    free(TAKE_PTR(forward->problem));
    if ((forward->listener = policy_listen(&forward->place, &err)) < 0)
        forward->problem = xstrdup(err.message);
    return forward->listener >= 0;
}

static void serve(void *argument)
{
    struct forward *forward = argument;

    while (!has_listener(forward))
        if (fiber_sleep(RELISTEN_MS) < 0)
            return;

    /* Connections inherit it. A peer that has vanished must not keep a workstation awake. */
    setsockopt(forward->listener, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    net_serve(forward->listener, PORT_CONNECTIONS_MAX, serve_connection, forward);
}

struct forward *forward_start(const char *workspace_id, uint16_t port, const struct place *place,
                              int listener)
{
    struct forward *forward = NEW(struct forward);

    *forward = (struct forward){
        .workspace_id = xstrdup(workspace_id), .port = port, .place = *place, .listener = listener};
    TAILQ_INSERT_TAIL(&forwards, forward, entry);
    if (!has_listener(forward))
        log_line("cannot expose port %u again yet: %s", port, forward->problem);
    fiber_start(&forward->server, serve, forward);
    return forward;
}

void forward_stop(struct forward *forward)
{
    TAILQ_REMOVE(&forwards, forward, entry);
    fiber_group_stop(&forward->server);
    fd_close(&forward->listener);
    free(forward->workspace_id);
    free(forward->problem);
    free(forward);
}
