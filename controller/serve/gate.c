#include "controller/serve/gate.h"

#include "controller/audit/audit.h"
#include "controller/auth/access.h"
#include "controller/serve/delivery.h"
#include "controller/serve/upload.h"
#include "lib/mcp/mcp.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <sys/socket.h>

#define HEADERS_MAX (16 * KIB)
#define STRANGERS_MAX 1024 /* then the oldest goes, so they cannot keep a client out */
#define STRANGER_SECONDS 10
#define STRANGER_BYTES_MAX (2 * HEADERS_MAX)
#define REQUEST_BYTES_MAX (MCP_MESSAGE_MAX + HEADERS_MAX)
#define LINE_KEPT_MAX 512 /* enough for any line that holds the token */

enum standing {
    STRANGER,
    ADMITTED,
    RESTING, /* between the requests of a client that had the token */
    REFUSED, /* has had its answer; what it still sends is dropped, so that it gets to read that */
    EXPELLED,
};

struct guest {
    struct bufferevent *socket;
    evutil_socket_t fd;
    struct event *timer;
    enum standing standing;
    TAILQ_ENTRY(guest) entry; /* in `strangers`, while a STRANGER or REFUSED */
    void (*closed)(void *context);
    void *context;

    size_t received, lines; /* of this request */
    struct upload *upload;
    struct budget_share share; /* of a request that is whole, unless its handler has taken that */
    bool in_body;
    char line[LINE_KEPT_MAX];
    size_t line_len;
};

static TAILQ_HEAD(, guest) strangers = TAILQ_HEAD_INITIALIZER(strangers);
static size_t stranger_count;

/* By descriptor. */
static struct guest **guests;
static size_t guests_size;

static bool is_on_the_clock(enum standing standing)
{
    return standing == STRANGER || standing == REFUSED;
}

static void stop_clock(struct guest *guest)
{
    if (!is_on_the_clock(guest->standing))
        return;
    TAILQ_REMOVE(&strangers, guest, entry);
    stranger_count--;
    evtimer_del(guest->timer);
}

static void release_request(struct guest *guest)
{
    AUTO_SHARE struct budget_share unfinished = upload_end(&guest->upload);

    budget_release(&guest->share);
}

static void expel(struct guest *guest)
{
    stop_clock(guest);
    guest->standing = EXPELLED;
    delivery_drop_client(guest->socket);
}

static void set_standing(struct guest *guest, enum standing standing)
{
    stop_clock(guest);
    guest->standing = standing;
    if (!is_on_the_clock(standing))
        return;
    if (stranger_count == STRANGERS_MAX)
        expel(TAILQ_FIRST(&strangers));
    TAILQ_INSERT_TAIL(&strangers, guest, entry);
    stranger_count++;
    evtimer_add(guest->timer, &(struct timeval){.tv_sec = STRANGER_SECONDS});
}

/* evhttp cannot answer a request that it has not finished reading, so this goes around it. */
static void refuse(struct guest *guest, const char *status_and_headers, const char *message)
{
    AUTO_BUF struct buf body = {0};

    mcp_format_error(&body, SLICE_NONE, MCP_INVALID_REQUEST, message);
    AUTO_FREE char *reply = xasprintf("HTTP/1.1 %s\r\nConnection: close\r\n"
                                      "Content-Type: application/json\r\n"
                                      "Content-Length: %zu\r\n\r\n%s",
                                      status_and_headers, body.len, buf_string(&body));
    send(guest->fd, reply, strlen(reply), MSG_NOSIGNAL | MSG_DONTWAIT);
    shutdown(guest->fd, SHUT_WR);
    set_standing(guest, REFUSED);
}

static bool line_has_token(struct slice line, bool is_first)
{
    struct slice name = slice_of(""), target = slice_of("");

    slice_split(&line, is_first ? ' ' : ':', &name);
    if (is_first)
        return slice_split(&line, ' ', &target) && access_has_token(target, SLICE_NONE);
    return slice_is_any_case(name, "Authorization") &&
           access_has_token(SLICE_NONE, slice_trim(line));
}

static void read_head(struct guest *guest, struct slice bytes)
{
    for (size_t i = 0; i < bytes.len && guest->standing == STRANGER && !guest->in_body; i++) {
        if (bytes.data[i] != '\n') {
            if (guest->line_len < LINE_KEPT_MAX)
                guest->line[guest->line_len++] = bytes.data[i];
            continue;
        }
        struct slice line = slice_trim(SLICE(guest->line, TAKE_VALUE(guest->line_len, 0)));
        guest->in_body = !line.len;
        if (line_has_token(line, guest->lines++ == 0))
            set_standing(guest, ADMITTED);
    }
}

/* Looks at the last `count` bytes of the input, which evhttp has not seen yet. */
static void inspect(struct guest *guest, size_t count)
{
    struct evbuffer *input = bufferevent_get_input(guest->socket);
    char head[HEADERS_MAX];
    struct evbuffer_ptr start;

    if (guest->standing == RESTING) {
        set_standing(guest, STRANGER);
        guest->received = guest->lines = guest->line_len = 0;
        guest->in_body = false;
    }
    if (guest->standing == STRANGER &&
        evbuffer_ptr_set(input, &start, evbuffer_get_length(input) - count, EVBUFFER_PTR_SET) ==
            0) {
        ssize_t n = evbuffer_copyout_from(input, &start, head, sizeof(head));
        read_head(guest, SLICE(head, (size_t)MAX(n, 0)));
    }

    guest->received += count;
    if (guest->standing == STRANGER && guest->received > STRANGER_BYTES_MAX) {
        audit_record_stranger(HTTP_NO_TOKEN_MESSAGE);
        refuse(guest, "401 Unauthorized\r\nWWW-Authenticate: Bearer", HTTP_NO_TOKEN_MESSAGE);
    } else if (guest->standing == ADMITTED && guest->received > REQUEST_BYTES_MAX) {
        AUTO_FREE char *message =
            xasprintf("the message is larger than the limit of %zu MiB; send it in parts",
                      MCP_MESSAGE_MAX / MIB);
        refuse(guest, "413 Content Too Large", message);
    } else if (guest->standing == ADMITTED) {
        upload_note(&guest->upload, guest->socket, guest->received);
    }
    if (guest->standing == REFUSED || guest->standing == EXPELLED)
        evbuffer_drain(input, evbuffer_get_length(input));
}

static void on_input(UNUSED struct evbuffer *input, const struct evbuffer_cb_info *change,
                     void *guest)
{
    if (change->n_added)
        inspect(guest, change->n_added);
}

static void on_deadline(UNUSED evutil_socket_t fd, UNUSED short events, void *guest)
{
    expel(guest);
}

static void on_closed(UNUSED struct evhttp_connection *connection, void *argument)
{
    AUTO_FREE struct guest *guest = argument;

    if (guest->closed)
        guest->closed(guest->context);
    stop_clock(guest);
    release_request(guest);
    evbuffer_remove_cb(bufferevent_get_input(guest->socket), on_input, guest);
    event_free(guest->timer);
    guests[guest->fd] = NULL;
}

static void enroll(struct guest *guest)
{
    size_t needed = (size_t)guest->fd + 1;

    if (needed > guests_size) {
        guests = xreallocarray(guests, 2 * needed, sizeof(void *));
        while (guests_size < 2 * needed)
            guests[guests_size++] = NULL;
    }
    guests[guest->fd] = guest;
}

/* Runs before the first read, by when evhttp has made its connection the callbacks' argument. */
static void on_connected(UNUSED evutil_socket_t fd, UNUSED short events, void *argument)
{
    struct bufferevent *socket = argument;
    void *connection = NULL;

    bufferevent_getcb(socket, NULL, NULL, NULL, &connection);
    if (connection) {
        struct guest *guest = NEW(struct guest);

        *guest = (struct guest){socket, bufferevent_getfd(socket),
                                evtimer_new(fiber_event_base(), on_deadline, guest),
                                .standing = RESTING};
        if (!guest->timer || !evbuffer_add_cb(bufferevent_get_input(socket), on_input, guest))
            abort(); /* out of memory, as in xmalloc */
        enroll(guest);
        evhttp_connection_set_closecb(connection, on_closed, guest);
        set_standing(guest, STRANGER);
    }
    bufferevent_decref(socket);
}

static struct bufferevent *make_socket(struct event_base *base, UNUSED void *unused)
{
    struct bufferevent *socket = bufferevent_socket_new(base, -1, 0);

    if (!socket || event_base_once(base, -1, EV_TIMEOUT, on_connected, socket, NULL) < 0)
        abort();
    bufferevent_incref(socket);
    return socket;
}

void gate_install(struct evhttp *http)
{
    evhttp_set_bevcb(http, make_socket, NULL);
    evhttp_set_max_headers_size(http, HEADERS_MAX);
}

static struct guest *guest_of(struct evhttp_connection *connection)
{
    return guests[bufferevent_getfd(evhttp_connection_get_bufferevent(connection))];
}

static void on_answered(UNUSED struct evhttp_request *request, void *argument)
{
    struct guest *guest = argument;
    size_t waiting = evbuffer_get_length(bufferevent_get_input(guest->socket));

    release_request(guest);
    if (guest->standing != ADMITTED)
        return;
    set_standing(guest, RESTING);
    if (waiting)
        inspect(guest, waiting);
}

void gate_note_request(struct evhttp_request *request, bool has_token)
{
    struct guest *guest = guest_of(evhttp_request_get_connection(request));

    guest->share = upload_end(&guest->upload);

    /* evhttp reads more forms of a request than the gate does. */
    if (has_token && guest->standing == STRANGER)
        set_standing(guest, ADMITTED);
    if (has_token)
        evhttp_request_set_on_complete_cb(request, on_answered, guest);
    else
        evhttp_add_header(evhttp_request_get_output_headers(request), "Connection", "close");
}

struct budget_share gate_take_share(struct evhttp_request *request)
{
    struct guest *guest = guest_of(evhttp_request_get_connection(request));

    return TAKE_SHARE(guest->share);
}

void gate_on_close(struct evhttp_connection *connection, void (*closed)(void *context),
                   void *context)
{
    struct guest *guest = guest_of(connection);

    guest->closed = closed;
    guest->context = context;
}
