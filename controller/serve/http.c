#include "controller/serve/http.h"

#include "controller/serve/http_connection.h"
#include "lib/io/message_budget.h"
#include "lib/io/net.h"

#define HEADERS_MAX (16 * KIB)
#define STRANGER_BODY_MAX (16 * KIB)
#define QUOTA_FREE_MAX (128 * KIB) /* a message that is no larger takes nothing of a quota */
#define SEND_SIZE (128 * KIB)

#define IDLE_SECONDS 120
#define REPLY_STALL_SECONDS 60 /* for one that holds a share, even if nobody waits for that */
#define KEEP_ALIVE_SECONDS 15

struct client {
    struct http_connection connection;
    struct http_group *group;
    void *context;
    struct request *next; /* has begun to arrive */
};

/* The library's callbacks move it along and wake the connection's fiber, which frees it. */
struct request {
    struct http_incoming public;
    struct http_connection *connection;
    enum {
        READING_HEADERS,
        READING_BODY,
        RECEIVED,
        ENDED
    } stage;
    size_t moved; /* bytes of the body and the answer, so far */

    /* Copies, since a handler may outlast the connection. */
    char *target, *method;
    struct buf headers; /* each name and value ends with a NUL */
    size_t announced;
    struct budget_share body_share, body_quotas[HTTP_QUOTAS];

    struct fiber_group handler;
    bool *cancelled; /* set while a hang-up is to cancel the handler */

    unsigned status;
    struct buf answer_headers; /* as `headers` */
    struct buf events, reply;  /* what is streamed, and what follows once it is handled */
    uint64_t length;           /* of an answer that is streamed */
    struct budget_share reply_share, reply_quotas[HTTP_QUOTAS];
    bool streaming, sends_events, handled;
};

static struct request *whole(struct http_incoming *request)
{
    return CONTAINER_OF(request, struct request, public);
}

static bool next_header(struct slice *rest, struct slice *name, struct slice *value)
{
    return slice_split(rest, '\0', name) && slice_split(rest, '\0', value);
}

struct slice http_get_header(struct http_incoming *request, const char *name)
{
    struct slice rest = buf_slice(&whole(request)->headers), key, value;

    while (next_header(&rest, &key, &value))
        if (slice_is_any_case(key, name))
            return value;
    return SLICE_NONE;
}

int http_socket(struct http_incoming *request)
{
    const struct http_connection *connection = whole(request)->connection;

    return connection->mhd ? connection->fd : -1;
}

void http_cancel_on_hang_up(struct http_incoming *request, bool *cancelled)
{
    whole(request)->cancelled = cancelled;
    if (whole(request)->connection->hung_up)
        fiber_wake(&whole(request)->connection->changed);
}

void http_add_header(struct http_incoming *request, const char *name, const char *value)
{
    if (!strpbrk(value, "\r\n"))
        buf_printf(&whole(request)->answer_headers, "%s%c%s%c", name, '\0', value, '\0');
}

static void count_unread(struct request *self)
{
    struct http_quota **quotas = self->public.group->quotas;
    size_t unread = self->events.len + self->reply.consumed + self->reply.len;

    for (size_t i = 0; i < HTTP_QUOTAS && quotas[i]; i++) {
        budget_shrink(&self->reply_quotas[i], unread);
        if (unread > QUOTA_FREE_MAX &&
            !budget_try_grow(&quotas[i]->replies, unread, &self->reply_quotas[i]))
            http_connection_drop(self->connection);
    }
}

void http_reply_with(struct http_incoming *request, unsigned status, const char *type,
                     struct buf *body, struct budget_share *share)
{
    struct request *self = whole(request);

    self->reply = TAKE_VALUE(*body, (struct buf){0});
    self->reply_share = TAKE_SHARE(*share);
    if (!self->streaming) {
        self->status = status;
        if (type)
            http_add_header(request, "Content-Type", type);
    } else if (self->reply.len) {
        buf_puts(&self->events, "data: ");
        buf_puts(&self->reply, "\n\n");
    }
    count_unread(self);
}

void http_reply(struct http_incoming *request, unsigned status, const char *type, struct slice body)
{
    struct buf copy = {0};

    buf_append(&copy, body);
    http_reply_with(request, status, type, &copy, &(struct budget_share){0});
}

void http_begin_body(struct http_incoming *request, unsigned status, const char *type,
                     uint64_t length)
{
    struct request *self = whole(request);

    self->streaming = true;
    self->status = status;
    self->length = length;
    http_add_header(request, "Content-Type", type);
    http_add_header(request, "X-Accel-Buffering", "no");
    http_connection_resume(self->connection);
}

int http_write(struct http_incoming *request, struct slice bytes)
{
    struct request *self = whole(request);
    int r = 0;

    while (r == 0 && self->events.len >= SEND_SIZE && !self->connection->dropped)
        r = fiber_wait(&self->connection->changed);
    if (r < 0 || self->connection->dropped)
        return r ?: -ECONNRESET;
    r = buf_append(&self->events, bytes);
    http_connection_resume(self->connection);
    return r;
}

void http_trust(struct http_incoming *request)
{
    http_connection_set_stranger(whole(request)->connection, false);
}

void http_abort(struct http_incoming *request)
{
    http_connection_drop(whole(request)->connection);
}

void http_send_event(struct http_incoming *request, struct slice data)
{
    struct request *self = whole(request);

    if (self->connection->dropped)
        return;
    if (!TAKE_VALUE(self->sends_events, true)) {
        http_add_header(request, "Cache-Control", "no-cache");
        http_begin_body(request, MHD_HTTP_OK, "text/event-stream", MHD_SIZE_UNKNOWN);
    }
    buf_puts(&self->events, data.len ? "data: " : ":");
    buf_append(&self->events, data);
    buf_puts(&self->events, "\n\n");
    count_unread(self);
    http_connection_resume(self->connection);
}

size_t http_backlog(struct http_incoming *request)
{
    return whole(request)->events.len;
}

static ssize_t on_writable(void *argument, UNUSED uint64_t position, char *space, size_t size)
{
    struct request *self = argument;
    struct buf *source = self->events.len || !self->handled ? &self->events : &self->reply;
    struct slice bytes = slice_head(buf_slice(source), size);

    if (self->connection->dropped && !self->sends_events)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (!bytes.len && (self->handled || self->connection->dropped))
        return MHD_CONTENT_READER_END_OF_STREAM;
    if (!bytes.len) {
        buf_free(&self->events);
        http_connection_pause(self->connection);
        return 0;
    }
    memcpy(space, bytes.data, bytes.len);
    buf_consume(source, bytes.len);
    self->moved += bytes.len;
    count_unread(self);
    return (ssize_t)bytes.len;
}

/* A small reply leaves in one write with its headers. A large one's progress must be seen. */
static enum MHD_Result queue_answer(struct request *self)
{
    struct MHD_Response *response =
        !self->streaming && self->reply.len <= MESSAGE_SMALL_MAX
            ? MHD_create_response_from_buffer(self->reply.len, self->reply.data,
                                              MHD_RESPMEM_PERSISTENT)
            : MHD_create_response_from_callback(self->streaming ? self->length : self->reply.len,
                                                self->sends_events ? KIB : SEND_SIZE, on_writable,
                                                self, NULL);

    if (!response)
        return MHD_NO;
    if (self->connection->stranger)
        MHD_add_response_header(response, "Connection", "close");
    for (struct slice rest = buf_slice(&self->answer_headers), name, value;
         next_header(&rest, &name, &value);)
        MHD_add_response_header(response, name.data, value.data);
    enum MHD_Result queued = MHD_queue_response(self->connection->mhd, self->status, response);
    MHD_destroy_response(response);
    return queued;
}

static void *on_request_line(UNUSED void *unused, const char *target, struct MHD_Connection *mhd)
{
    struct client *client = CONTAINER_OF(http_connection_of(mhd), struct client, connection);
    struct request *self = client->next = NEW(struct request);

    self->connection = &client->connection;
    self->target = xstrdup(target ?: "");
    char *query = self->target, *path = strsep(&query, "?");
    const char *host = skip_prefix(path, "http://") ?: skip_prefix(path, "https://");
    self->public = (struct http_incoming){client->group, client->context, .query = query,
                                          .path = host ? strchrnul(host, '/') : path};
    http_connection_set_stranger(self->connection, client->group->is_trusted);
    fiber_wake(&self->connection->changed);
    return self;
}

static enum MHD_Result copy_header(void *headers, UNUSED enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    struct slice trimmed = slice_trim(slice_of(value ?: ""));

    buf_printf(headers, "%s%c%.*s%c", name, '\0', (int)trimmed.len, trimmed.data, '\0');
    return MHD_YES;
}

static void stop_reading_too_large(struct request *self)
{
    self->public.too_large = true;
    self->stage = RECEIVED;
    buf_free(&self->public.body);
    http_connection_pause(self->connection);
}

static enum MHD_Result on_headers(struct request *self, const char *method)
{
    struct MHD_Connection *mhd = self->connection->mhd;
    struct http_group *group = self->public.group;

    if (MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size >
        HEADERS_MAX) {
        self->status = MHD_HTTP_BAD_REQUEST;
        return queue_answer(self);
    }
    self->stage = READING_BODY;
    self->public.method = self->method = xstrdup(method);
    MHD_get_connection_values(mhd, MHD_HEADER_KIND, copy_header, &self->headers);
    self->public.body_max = group->body_max;
    bool trusted = !group->is_trusted || group->is_trusted(&self->public);
    http_connection_set_stranger(self->connection, !trusted);
    if (!trusted)
        self->public.body_max = MIN(self->public.body_max, STRANGER_BODY_MAX);
    self->announced =
        strtoul(http_get_header(&self->public, "Content-Length").data ?: "", NULL, 10);
    if (self->announced > self->public.body_max)
        stop_reading_too_large(self);
    return MHD_YES;
}

static bool needs_share(const struct request *self)
{
    size_t allowed = self->public.group->quotas[0] ? MAX(QUOTA_FREE_MAX, self->body_quotas[0].bytes)
                                                   : MAX(MESSAGE_SMALL_MAX, self->body_share.bytes);

    return self->public.body.len > allowed && self->public.body.len != self->announced;
}

static void on_body(struct request *self, struct slice bytes)
{
    self->moved += bytes.len;
    if (self->public.too_large || bytes.len > self->public.body_max - self->public.body.len ||
        buf_append(&self->public.body, bytes) < 0)
        stop_reading_too_large(self);
    else if (needs_share(self))
        http_connection_pause(self->connection);
    else if (self->connection->hung_up)
        fiber_wake(&self->connection->changed); /* see http_connection_wait */
}

/*
 * Once a request is whole, the library asks for the answer at each turn. It is paused only at the
 * second, since before that it would read on resuming, and close on a client that has stopped
 * sending but still listens.
 */
static enum MHD_Result on_progress(UNUSED void *unused, UNUSED struct MHD_Connection *mhd,
                                   UNUSED const char *path, const char *method,
                                   UNUSED const char *version, const char *data, size_t *len,
                                   void **argument)
{
    struct request *self = *argument;

    if (self->connection->dropped)
        return MHD_NO;
    if (self->stage == READING_HEADERS)
        return on_headers(self, method);
    if (*len)
        on_body(self, SLICE(data, TAKE_VALUE(*len, 0)));
    else if (self->streaming || self->handled)
        return queue_answer(self);
    else if (TAKE_VALUE(self->stage, RECEIVED) == RECEIVED)
        http_connection_pause(self->connection);
    else
        fiber_wake(&self->connection->changed);
    return MHD_YES;
}

static void on_ended(UNUSED void *unused, UNUSED struct MHD_Connection *mhd, void **argument,
                     enum MHD_RequestTerminationCode code)
{
    struct request *self = *argument;

    if (!self)
        return;
    self->stage = ENDED;
    if (code != MHD_REQUEST_TERMINATED_COMPLETED_OK)
        http_connection_drop(self->connection);
    fiber_wake(&self->connection->changed);
}

static bool is_arriving(const struct request *self)
{
    return self->stage < RECEIVED && !self->connection->paused;
}

static bool is_leaving(const struct request *self)
{
    return self->stage != ENDED && (self->events.len || self->handled);
}

static void report_hang_up(struct request *self)
{
    if (self->cancelled && (self->connection->hung_up || self->connection->dropped)) {
        *TAKE_PTR(self->cancelled) = true;
        fiber_group_cancel(&self->handler);
    }
}

static int wait_a_second(struct request *self, bool (*is_moving)(const struct request *))
{
    SCOPED_TIMEOUT(1000);
    int r = 0;

    while (r == 0 && is_moving(self)) {
        report_hang_up(self);
        r = http_connection_wait(self->connection, -1);
    }
    return is_moving(self) ? r : 0;
}

/* Waits for as long as something is on its way, and fails if the client is too slow with it. */
static int keep_pace(struct request *self, bool (*is_moving)(const struct request *),
                     const struct budget_share *share)
{
    size_t mark = self->moved;
    unsigned stalled = 0;
    int r;

    while ((r = wait_a_second(self, is_moving)) == -ETIMEDOUT && fiber_status() == 0) {
        if (self->moved - mark >= (share->bytes ? MESSAGE_PERIOD_BYTES : 1)) {
            mark = self->moved;
            stalled = 0;
        } else if (++stalled >= (self->reply_share.bytes ? REPLY_STALL_SECONDS : IDLE_SECONDS) ||
                   (stalled >= MESSAGE_PERIOD_SECONDS && message_is_in_the_way(share, 0))) {
            break;
        }
    }
    return r;
}

static int reserve_body(struct request *self)
{
    struct http_quota **quotas = self->public.group->quotas;

    int r = quotas[0]
                ? 0
                : message_reserve(&message_requests, self->public.body_max, &self->body_share);
    for (size_t i = 0; r == 0 && i < HTTP_QUOTAS && quotas[i]; i++)
        r = budget_take(&quotas[i]->bodies, self->public.body_max, &self->body_quotas[i],
                        IGNORE_ERROR);
    return r;
}

static int receive(struct request *self)
{
    int r;

    while ((r = keep_pace(self, is_arriving, &self->body_share)) == 0 && self->stage < RECEIVED &&
           (r = reserve_body(self)) == 0)
        http_connection_resume(self->connection);
    budget_shrink(&self->body_share, self->public.body.len);
    return r ?: self->stage == RECEIVED ? 0 : -ECONNRESET;
}

static void release_body(struct request *self)
{
    buf_free(&self->public.body);
    budget_release(&self->body_share);
    for (size_t i = 0; i < HTTP_QUOTAS; i++)
        budget_release(&self->body_quotas[i]);
}

/* The library cannot answer in the middle of a body, so this answer is written here. */
static int refuse(struct request *self)
{
    AUTO_BUF struct buf answer = {0};

    release_body(self);
    self->public.group->handle(&self->public);
    buf_printf(&answer, "HTTP/1.1 %u %s\r\nConnection: close\r\n", self->status,
               MHD_get_reason_phrase_for(self->status));
    for (struct slice rest = buf_slice(&self->answer_headers), name, value;
         next_header(&rest, &name, &value);)
        buf_printf(&answer, "%s: %s\r\n", name.data, value.data);
    buf_printf(&answer, "Content-Length: %zu\r\n\r\n", self->reply.len);
    buf_append(&answer, buf_slice(&self->reply));
    http_connection_refuse(self->connection, buf_slice(&answer));
    return -EMSGSIZE;
}

static void run_handler(void *argument)
{
    struct request *self = argument;

    self->public.group->handle(&self->public);
    self->cancelled = NULL;
    self->handled = true;
    release_body(self);
    if (self->status)
        http_connection_resume(self->connection);
    else
        http_connection_drop(self->connection);
}

static int answer(struct request *self)
{
    int r = 0;

    fiber_start(&self->handler, run_handler, self);
    while (r == 0 && self->stage != ENDED) {
        report_hang_up(self);
        if (is_leaving(self)) {
            r = keep_pace(self, is_leaving, &self->reply_share);
            continue;
        }
        r = http_connection_wait(self->connection,
                                 self->sends_events ? KEEP_ALIVE_SECONDS * 1000 : -1);
        if (r == -ETIMEDOUT && (r = fiber_status()) == 0 && !self->handled)
            http_send_event(&self->public, slice_of(""));
    }
    return r ?: self->handled ? 0 : -ECONNRESET;
}

/* Once the library has done with it. */
static void finish_request(struct request *self)
{
    if (!self)
        return;
    report_hang_up(self);
    fiber_group_wait(&self->handler, 0);
    fiber_group_stop(&self->handler);
    release_body(self);
    buf_free(&self->events);
    buf_free(&self->reply);
    count_unread(self);
    budget_release(&self->reply_share);
    buf_free(&self->headers);
    buf_free(&self->answer_headers);
    free(self->target);
    free(self->method);
    free(self);
}

static struct request *wait_for_request(struct client *client)
{
    SCOPED_TIMEOUT(IDLE_SECONDS * 1000);

    while (!client->next && http_connection_wait(&client->connection, -1) == 0)
        continue;
    return TAKE_PTR(client->next);
}

static void serve_socket(struct http_group *group, int fd, void *context)
{
    static const struct http_callbacks callbacks = {on_request_line, on_progress, on_ended};
    struct client client = {.group = group, .context = context};
    struct request *request;

    http_connection_open(&client.connection, fd, group->is_trusted, &callbacks);
    while ((request = wait_for_request(&client)) && receive(request) == 0 &&
           (request->public.too_large ? refuse(request) : answer(request)) == 0)
        finish_request(request);
    http_connection_close(&client.connection);
    finish_request(request);
    finish_request(client.next);
}

struct relay {
    struct stream *client, *server;
};

static void relay_requests(void *argument)
{
    struct relay *relay = argument;

    if (stream_copy(relay->client, relay->server) < 0)
        stream_finish(relay->server);
}

static void run_relay(void *argument)
{
    struct relay *relay = argument;
    AUTO_STREAM struct stream *server = relay->server;
    AUTO_GROUP struct fiber_group requests = {0};

    fiber_start(&requests, relay_requests, relay);
    stream_copy(server, relay->client);
}

/* The library takes only sockets. */
void http_serve_stream(struct http_group *group, struct stream *stream, void *context)
{
    struct relay relay = {.client = stream};
    AUTO_GROUP struct fiber_group relaying = {0};

    int fd = stream_pair(&relay.server);
    if (fd < 0)
        return;
    fiber_start(&relaying, run_relay, &relay);
    serve_socket(group, fd, context);
    SCOPED_TIMEOUT(IDLE_SECONDS * 1000);
    fiber_group_wait(&relaying, 0);
}

static void serve_accepted(struct stream *stream, void *argument)
{
    const struct http_listener *listener = argument;

    serve_socket(listener->group, stream_take_socket(stream), listener->context);
}

void http_listen(void *listener)
{
    net_serve(((struct http_listener *)listener)->fd, SIZE_MAX, serve_accepted, listener);
}
