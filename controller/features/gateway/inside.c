#include "controller/features/gateway/inside.h"

#include "controller/auth/access.h"
#include "controller/base/data_dir.h"
#include "controller/base/settings.h"
#include "controller/features/gateway/endpoint.h"
#include "controller/serve/mcp_http.h"
#include "controller/workspace/workspace.h"
#include "lib/io/budget.h"
#include "lib/io/net.h"
#include "lib/io/outbox.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>

/*
 * What a workstation can make the controller hold. A connection may send SMALL_REQUEST bytes
 * between replies. For more it needs one of a few places, which it keeps until it closes. A
 * connection whose reply would take all those unread past UNREAD_MAX is dropped. All workstations
 * together get SHARED_BY_ALL times as much.
 */
#define CONNECTIONS_MAX 112 /* leaves some of the channel's streams for git */
#define HEADERS_MAX (16 * KIB)
#define SMALL_REQUEST (128 * KIB)
#define LARGE_REQUEST (16 * MIB)
#define LARGE_PLACES 4
#define UNREAD_MAX (96 * MIB)
#define SHARED_BY_ALL 2
#define CHUNK (16 * KIB)

#define HTTP_FORBIDDEN 403

/* One for each workspace that has used the gateway since its link came up. */
struct door {
    struct principal principal;
    struct mcp_endpoint endpoint;
    struct evhttp *http;
    char *path;
    size_t connections, large;
    LIST_HEAD(, passage) passages;
    struct waitq changed;
    LIST_ENTRY(door) entry;
};

struct passage {
    struct door *door;
    struct stream *client, *server;
    size_t unanswered;
    bool large;
    struct budget_share share;
    struct outbox unread;
    LIST_ENTRY(passage) entry;
};

static LIST_HEAD(, door) doors;
static struct budget large_requests = {"memory for large requests to the gateway",
                                       .limit = SHARED_BY_ALL * (LARGE_PLACES * LARGE_REQUEST)};

static bool take_answer(struct door *door, struct evbuffer *body)
{
    struct slice message = SLICE(evbuffer_pullup(body, -1), evbuffer_get_length(body));
    struct error ignored;

    if (json_kind(slice_trim(message)) != JSON_OBJECT || json_member(message, "method").len ||
        !(json_member(message, "result").len || json_member(message, "error").len) ||
        json_check(message, &ignored) < 0)
        return false;
    endpoint_take_answer(door->principal.confined_to, message);
    return true;
}

static void on_request(struct evhttp_request *request, void *argument)
{
    struct door *door = argument;
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    struct slice origin = mcp_http_header(request, "Origin");

    /* After a request with no body, evhttp would go on buffering whatever follows. */
    bufferevent_disable(evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)),
                        EV_READ);
    if (evbuffer_get_length(body) > SMALL_REQUEST - 2 * HEADERS_MAX)
        evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");

    /* The workstation has a browser, and a page in it is not the workspace. */
    if (!access_allows_host(mcp_http_header(request, "Host")) ||
        (origin.data && !access_allows_origin(origin)))
        mcp_http_refuse(request, HTTP_FORBIDDEN, "this Host or Origin is not allowed");
    else if (!streq(path, "/mcp"))
        mcp_http_refuse(request, HTTP_NOTFOUND, "MCP is served at /mcp");
    else if (take_answer(door, body))
        evhttp_send_reply(request, 202, NULL, NULL);
    else
        mcp_http_serve(&door->endpoint, request);
}

static void door_free(struct door *door)
{
    fiber_group_stop(&door->endpoint.exchanges);
    if (door->http)
        evhttp_free(door->http);
    if (door->path)
        unlink(door->path);
    free(door->path);
    free(door);
}
DEFINE_AUTO(struct door *, door_free)

/* evhttp takes only connections that it has accepted, so they come by a socket in the data folder.
 */
static int door_open(const char *workspace_id, struct door **opened, struct error *err)
{
    AUTO(door_free) struct door *door = NEW(struct door);

    door->principal.via = "workstation";
    slice_copy(slice_of(workspace_id), door->principal.confined_to,
               sizeof(door->principal.confined_to));
    door->endpoint = (struct mcp_endpoint){
        .server = &endpoint_server,
        .context = &door->principal,
        .ungated = true,
        .on_get = "{\"jsonrpc\":\"2.0\",\"id\":\"GET\",\"method\":\"" ENDPOINT_LISTEN_METHOD "\"}"};
    AUTO_FREE char *name = xasprintf("gateway-%.*s.sock", JOB_PREFIX_LEN, workspace_id);
    door->path = data_dir_socket_path(name);
    AUTO_CLOSE int listener = net_listen_unix(door->path, err);
    if (listener < 0)
        return listener;
    door->http = evhttp_new(fiber_event_base());
    if (!door->http || evhttp_accept_socket(door->http, listener) < 0)
        return error_sys(err, ENOMEM, "cannot serve the gateway");
    listener = -1;
    evhttp_set_gencb(door->http, on_request, door);
    evhttp_set_default_content_type(door->http, NULL);
    evhttp_set_timeout(door->http, HTTP_IDLE_SECONDS);
    evhttp_set_flags(door->http, EVHTTP_SERVER_LINGERING_CLOSE);
    evhttp_set_max_headers_size(door->http, HEADERS_MAX);
    evhttp_set_max_body_size(door->http, LARGE_REQUEST);
    LIST_INSERT_HEAD(&doors, door, entry);
    *opened = TAKE_PTR(door);
    return 0;
}

static struct door *door_of(const struct workspace *workspace)
{
    struct door *door;

    LIST_FOREACH(door, &doors, entry)
        if (streq(door->principal.confined_to, workspace->record.id))
            break;
    return door;
}

static int make_room(struct passage *passage, size_t len)
{
    struct door *door = passage->door;
    struct error ignored;

    passage->unanswered += len;
    if (passage->large || passage->unanswered <= SMALL_REQUEST)
        return 0;
    while (door->large == LARGE_PLACES) {
        int r = fiber_wait(&door->changed);
        if (r < 0)
            return r;
    }
    door->large++;
    passage->large = true;
    return budget_take(&large_requests, LARGE_REQUEST, &passage->share, &ignored);
}

static void carry_requests(void *argument)
{
    struct passage *passage = argument;
    char bytes[CHUNK];
    ssize_t n;

    while ((n = stream_read(passage->client, bytes, sizeof(bytes))) > 0)
        if (make_room(passage, (size_t)n) < 0 ||
            stream_write(passage->server, SLICE(bytes, (size_t)n)) < 0)
            break;
    stream_finish(passage->server);
}

static void deliver_replies(void *argument)
{
    struct passage *passage = argument;

    if (outbox_drain(&passage->unread, passage->client) == 0)
        stream_finish(passage->client);
}

static size_t unread_at(const struct door *door)
{
    const struct passage *each;
    size_t total = 0;

    LIST_FOREACH(each, &door->passages, entry)
        total += outbox_backlog(&each->unread);
    return total;
}

static bool is_too_far_behind(const struct passage *passage)
{
    const struct door *door;
    size_t total = 0;

    if (outbox_backlog(&passage->unread) <= SMALL_REQUEST)
        return false;
    LIST_FOREACH(door, &doors, entry)
        total += unread_at(door);
    return total > SHARED_BY_ALL * UNREAD_MAX || unread_at(passage->door) > UNREAD_MAX;
}

/* Replies are taken from evhttp at once, so that they wait where they can be counted. */
static void carry(struct passage *passage)
{
    AUTO_GROUP struct fiber_group requests = {0}, replies = {0};
    char bytes[CHUNK];
    ssize_t n;

    fiber_start(&requests, carry_requests, passage);
    fiber_start(&replies, deliver_replies, passage);
    while ((n = stream_read(passage->server, bytes, sizeof(bytes))) > 0) {
        passage->unanswered = 0;
        if (outbox_put(&passage->unread, SLICE(bytes, (size_t)n), SLICE_NONE) < 0 ||
            is_too_far_behind(passage))
            return;
    }
    SCOPED_TIMEOUT(HTTP_IDLE_SECONDS * 1000);
    outbox_close(&passage->unread);
    fiber_group_wait(&replies, 0);
}

int inside_handle(struct mcp_request *request, struct error *err)
{
    struct workspace *workspace = request->exchange->context;
    struct passage passage = {.door = door_of(workspace)};

    if (workspace->record.kind == KIND_SANDBOX)
        return error_set(err, EPERM, "a sandbox has no MCP servers");
    if (!workspace->link.up)
        return error_set(err, EAGAIN, "the controller is still connecting; try again");
    int r = passage.door ? 0 : door_open(workspace->record.id, &passage.door, err);
    if (r < 0)
        return r;

    /* A request of the legacy era goes on after its client has hung up, so those count too. */
    struct door *door = passage.door;
    if (MAX(door->connections, door->endpoint.exchanges.count) >= CONNECTIONS_MAX)
        return error_set(err, EBUSY,
                         "the gateway has %d connections or requests from this workspace",
                         CONNECTIONS_MAX);
    door->connections++;
    LIST_INSERT_HEAD(&door->passages, &passage, entry);
    r = net_connect_unix(door->path, err);
    AUTO_STREAM struct stream *server = passage.server = r < 0 ? NULL : stream_from_socket(r);
    if (server && (r = mcp_accept(request, &passage.client, err)) == 0)
        carry(&passage);
    LIST_REMOVE(&passage, entry);
    outbox_free(&passage.unread);
    budget_release(&passage.share);
    door->connections--;
    door->large -= passage.large;
    fiber_wake(&door->changed);
    return r;
}

void inside_watch(void *workspace)
{
    struct waitq never = {0};

    fiber_wait(&never);
    struct door *door = door_of(workspace);
    if (!door)
        return;

    SCOPED_SHIELD();
    LIST_REMOVE(door, entry);
    fiber_group_stop(&door->endpoint.exchanges);
    evhttp_free(TAKE_PTR(door->http));
    while (door->connections)
        fiber_wait(&door->changed);
    door_free(door);
}
