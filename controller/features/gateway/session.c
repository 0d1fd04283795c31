#include "controller/features/gateway/session.h"

#include "lib/base/log.h"
#include "lib/json/rewrite.h"

#include <signal.h>

#define CLOSE_TIMEOUT_MS (20 * 1000) /* after which the process counts as stuck, and is killed */
#define LARGE_CALLS_BYTES_MAX (64 * MIB)

struct fiber_group gateway_fibers;

/* Of every session. A call that does not fit is refused, since it would hold its bytes to wait. */
static size_t large_calls_bytes;

static void leave(struct session *session)
{
    session->users--;
    fiber_wake(&session->changed);
}
DEFINE_AUTO(struct session *, leave)

void session_end(struct session *session, int code, const char *why)
{
    if (session->ended)
        return;
    session->ended = error_set(&session->why, code, "%s", why);
    session->ended_at = now_ms();
    fiber_wake(&session->changed);
}

/* Ends the session if `outcome` says that the process has gone, and returns what callers get. */
static int note_loss(struct session *session, int outcome, const struct error *err)
{
    if (outcome != -ENOTCONN && outcome != -ENOLINK)
        return outcome;
    outcome = outcome == -ENOTCONN ? -ESTALE : outcome;
    session->lease.lost = true;
    session_end(session, outcome, err->message);
    return outcome;
}

static void take_news(struct session *session, const struct wire_message *news)
{
    char method[MCP_NAME_MAX];
    struct error err;
    int64_t pid = 0;

    if (slice_is(news->kind, "pid")) {
        slice_to_int(json_member(news->body, "pid"), 2, INT32_MAX, &pid);
        session->server_pid = (pid_t)pid;
    } else if (slice_is(news->kind, "ready")) {
        session->ready = true;
        session->has_resources = json_member(news->body, "resources").len;
        fiber_wake(&session->changed);
    } else if (slice_is(news->kind, "ended")) {
        int code = wire_read_error(news->body, &err);
        session_end(session, code, err.message);
    } else if (session->listener && !session->ended &&
               json_copy_string(json_member(news->body, "method"), method, sizeof(method))) {
        session->listener(session, method, json_member(news->body, "params"));
    }
}

/* The result comes once the server has been closed. */
static void read_news(void *argument)
{
    struct session *session = argument;
    struct error err = {"it has been closed"};
    int r;

    do {
        AUTO_WIRE_MESSAGE struct wire_message news = {0};

        if ((r = wire_receive(session->stream, &news, &err)) > 0)
            take_news(session, &news);
    } while (r > 0);
    session_end(session, note_loss(session, r, &err), err.message);
    if (r < 0 && session->server_pid && session->server_pid != getpgrp())
        kill(-session->server_pid, SIGKILL);
}

static int connect_to_server(struct session *session, struct error *err)
{
    struct lease *lease = &session->lease;

    int r = lease_open(lease, err) ?: wire_open(lease->socket, &session->stream, err);
    AUTO_FREE char *request = xasprintf(
        "{\"lease\":\"%s\",\"name\":\"%s\",\"remote\":%s}", lease->id, lease->registration->name,
        json_get(lease->registration->spec, "url") ? "true" : "false");
    return r ?: wire_send(session->stream, "connect", err, slice_of(request));
}

static void follow(struct session *session)
{
    AUTO_GROUP struct fiber_group reader = {0};

    fiber_start(&reader, read_news, session);
    while (!session->ended && fiber_wait(&session->changed) == 0)
        continue;
    session_end(session, ECANCELED, "the controller is stopping");

    SCOPED_SHIELD();
    SCOPED_TIMEOUT(CLOSE_TIMEOUT_MS);
    stream_finish(session->stream);
    if (fiber_group_wait(&reader, 0) < 0) {
        log_line("the gateway's process did not close %s, so it is killed",
                 session->lease.registration->name);
        lease_kill(&session->lease);
    }
}

static void live(void *argument)
{
    AUTO(leave) struct session *session = argument;
    struct error err = {""};

    int r = session->ended ?: connect_to_server(session, &err);
    if (r < 0)
        session_end(session, note_loss(session, r, &err), err.message);
    else
        follow(session);
    stream_close(TAKE_PTR(session->stream));
    lease_close(&session->lease);
    cJSON_Delete(TAKE_PTR(session->lease.config));
}

void session_start(struct session *session, struct registration *registration, const cJSON *config)
{
    *session = (struct session){session->listener,
                                .lease = {registration, .config = cJSON_Duplicate(config, true)},
                                .users = 1};
    fiber_start(&gateway_fibers, live, session);
}

void session_wait_closed(struct session *session)
{
    SCOPED_SHIELD();

    while (session->ended && session->users)
        fiber_wait(&session->changed);
}

static int pass_reply(struct slice reply, struct mcp_request *client, struct error *err)
{
    struct slice result = json_member(reply, "result"), error = json_member(reply, "error");
    AUTO_BUF struct buf words = {0};
    int64_t code = MCP_INTERNAL_ERROR;

    if (json_kind(result) == JSON_OBJECT)
        json_append_line(&client->result, result);
    if (json_kind(result) == JSON_OBJECT || !error.len)
        return 0;
    slice_to_int(json_member(error, "code"), INT32_MIN, INT32_MAX, &code);
    client->code =
        client->modern && code == LEGACY_RESOURCE_NOT_FOUND ? MCP_INVALID_PARAMS : (int)code;
    json_unquote(&words, json_member(error, "message"));
    buf_clear(&client->error_data);
    json_append_line(&client->error_data, json_member(error, "data"));
    return error_set(err, SESSION_EREFUSED, "%s", buf_string(&words) ?: "refused");
}

static int follow_call(struct stream *stream, const struct session_call *call, struct error *err)
{
    for (struct mcp_request *client = call->client;;) {
        AUTO_WIRE_MESSAGE struct wire_message message = {0};

        int r = wire_receive(stream, &message, err);
        if (r <= 0)
            return r < 0 || !client ? r : pass_reply(message.body, client, err);
        if (call->take_entry)
            call->take_entry(message.body, call->context);

        /* With no method, it could pass for the reply to another request of the client's. */
        if (client && !client->exchange->cancelled &&
            json_kind(json_member(message.body, "method")) == JSON_STRING)
            client->exchange->notify(client->exchange, message.body);
    }
}

/* What decides which of a server's messages reach it. One with no id cannot be asked anything. */
static void describe_client(struct buf *out, const struct mcp_request *client)
{
    struct slice token = json_member(client->meta, "progressToken");

    buf_printf(out, ",\"client\":{\"modern\":%s", client->modern ? "true" : "false");
    rewrite_add(out, "id", client->id);
    rewrite_add(out, "progressToken", mcp_is_id(token) ? token : SLICE_NONE);
    if (json_member(client->meta, MCP_META("logLevel")).len)
        rewrite_add(out, MCP_META("logLevel"), slice_of("true"));
    buf_putc(out, '}');
}

static int make_call(struct session *session, const struct session_call *call, struct error *err)
{
    size_t counted = call->params.len > SERVER_MESSAGE_SMALL ? call->params.len : 0;
    struct slice params = call->params.len ? call->params : slice_of("{}");
    AUTO_STREAM struct stream *stream = NULL;
    AUTO_BUF struct buf head = {0};

    if (large_calls_bytes + counted > LARGE_CALLS_BYTES_MAX)
        return error_set(err, EBUSY, "%zu MiB of large calls are in flight; let some finish",
                         large_calls_bytes / MIB);
    buf_printf(&head, "{\"lease\":\"%s\",\"method\":\"%s\"", session->lease.id, call->method);
    rewrite_add(&head, "schema", call->schema);
    if (call->client)
        describe_client(&head, call->client);
    buf_puts(&head, ",\"params\":");

    large_calls_bytes += counted;
    int r = wire_open(session->lease.socket, &stream, err)
                ?: wire_send(stream, call->take_entry ? "list" : "call", err, buf_slice(&head),
                             params, slice_of("}"));
    r = r ?: follow_call(stream, call, err);
    large_calls_bytes -= counted;
    return note_loss(session, r, err);
}

int session_call(struct session *session, const struct session_call *call, struct error *err)
{
    AUTO(leave) struct session *used = session;

    used->users++;
    while (!session->ready && !session->ended)
        if (fiber_wait(&session->changed) < 0)
            return error_sys(err, fiber_status(), "it is still starting");
    if (session->ended)
        return error_set(err, session->ended, "%s", session->why.message);
    int r = make_call(session, call, err);

    /* With -EIDRM the process says only that the session had ended. Why comes by another stream. */
    while (r == -EIDRM && !session->ended && fiber_wait(&session->changed) == 0)
        continue;
    bool failed = r < 0 && r != -SESSION_EREFUSED;
    bool outdated = r == 0 && call->take_entry; /* the terms of a list may have changed */
    if ((failed && session->ended == -ECANCELED) || (outdated && session->ended))
        return error_set(err, session->ended, "%s", session->why.message);
    return r == -EIDRM && session->ended ? error_set(err, ESTALE, "%s", session->why.message) : r;
}
