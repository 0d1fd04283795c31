#include "controller/features/gateway/session.h"

#include "controller/features/gateway/rewrite.h"
#include "lib/base/log.h"

#include <signal.h>

#define CLOSE_TIMEOUT_MS (20 * 1000) /* after which the process counts as stuck, and is killed */
#define LARGE_CALLS_BYTES_MAX (64 * MIB)

static struct fiber_group lives;

/* Of every session. A call that does not fit is refused, since it would hold its bytes to wait. */
static size_t large_calls_bytes;

struct session *session_ref(struct session *session)
{
    session->references++;
    return session;
}

void session_unref(struct session *session)
{
    if (!session || --session->references)
        return;
    registration_unref(session->lease.registration);
    cJSON_Delete(session->config);
    outbox_free(&session->outbox);
    free(session);
}

void session_end(struct session *session, int code, const char *why)
{
    if (!session || session->ended)
        return;
    session->ended = error_set(&session->why, code, "%s", why);
    session->ended_at = now_ms();
    fiber_wake(&session->changed);
}

static int fail_as_ended(const struct session *session, struct error *err)
{
    return error_set(err, session->ended, "%s", session->why.message);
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
        session->modern = slice_is(json_member(news->body, "modern"), "true");
        session->has_resources = json_member(news->body, "resources").len;
        session->has_logging = json_member(news->body, "logging").len;
        fiber_wake(&session->changed);
    } else if (slice_is(news->kind, "ended")) {
        int code = wire_read_error(news->body, &err);
        session_end(session, code, err.message);
    } else if (session->listener && !session->ended &&
               json_copy_string(json_member(news->body, "method"), method, sizeof(method))) {
        session->listener(method, json_member(news->body, "params"), session->context);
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

static void write_answers(void *argument)
{
    struct session *session = argument;

    outbox_drain(&session->outbox, session->stream);
    stream_finish(session->stream);
}

static void talk(struct session *session)
{
    const struct registration *registration = session->lease.registration;
    AUTO_GROUP struct fiber_group reader = {0}, writer = {0};
    AUTO_FREE char *request =
        xasprintf("{\"lease\":\"%s\",\"name\":\"%s\",\"transport\":\"%s\"}", session->lease.id,
                  registration->name, spec_transport(registration->spec));

    wire_post(&session->outbox, "connect", slice_of(request), false);
    fiber_start(&writer, write_answers, session);
    fiber_start(&reader, read_news, session);
    while (!session->ended && fiber_wait(&session->changed) == 0)
        continue;
    session_end(session, ECANCELED, "the controller is stopping");

    SCOPED_SHIELD();
    SCOPED_TIMEOUT(CLOSE_TIMEOUT_MS);
    outbox_close(&session->outbox);
    if (fiber_group_wait(&reader, 0) < 0) {
        log_line("the gateway's process did not close %s, so it is killed", registration->name);
        lease_kill(&session->lease);
    }
}

static void live(void *argument)
{
    AUTO_SESSION struct session *session = argument;
    struct lease *lease = &session->lease;
    struct error err = {""};

    int r = session->ended ?: lease_open(lease, &err)
                                  ?: wire_open(lease->socket, &session->stream, &err);
    if (r < 0)
        session_end(session, note_loss(session, r, &err), err.message);
    else
        talk(session);
    stream_close(TAKE_PTR(session->stream));
    lease_close(lease);
    session->closed = true;
    fiber_wake(&session->changed);
}

struct session *session_start(struct registration *registration, const cJSON *config,
                              session_listener *listener, void *context)
{
    struct session *session = NEW(struct session);

    session->lease.registration = registration_ref(registration);
    session->lease.config = session->config = cJSON_Duplicate(config, true);
    session->listener = listener;
    session->context = context;
    fiber_start(&lives, live, session_ref(session));
    return session_ref(session);
}

int session_wait_ready(struct session *session, struct error *err)
{
    while (!session->ready && !session->ended) {
        int r = fiber_wait(&session->changed);
        if (r < 0)
            return error_sys(err, r, "it is still starting");
    }
    return session->ended ? fail_as_ended(session, err) : 0;
}

void session_wait_closed(struct session *session)
{
    SCOPED_SHIELD();

    while (session && !session->closed)
        fiber_wait(&session->changed);
}

void sessions_stop(void)
{
    fiber_group_stop(&lives);
}

int session_send(struct session *session, const char *kind, const char *members, struct slice last,
                 struct stream **stream, struct error *err)
{
    AUTO_FREE char *head = xasprintf("{\"lease\":\"%s\",%s", session->lease.id, members);
    AUTO_STREAM struct stream *opened = NULL;

    if (session->ended)
        return fail_as_ended(session, err);
    int r = wire_open(session->lease.socket, &opened, err)
                ?: wire_send(opened, kind, err, slice_of(head), last, slice_of("}"));
    if (r == 0)
        *stream = TAKE_PTR(opened);
    return note_loss(session, r, err);
}

int session_receive(struct session *session, struct stream *stream, struct wire_message *message,
                    struct error *err)
{
    int r = note_loss(session, wire_receive(stream, message, err), err);

    /* With -EIDRM the process says only that the session had ended. Why comes by another stream. */
    while (r == -EIDRM && !session->ended && fiber_wait(&session->changed) == 0)
        continue;
    if (r < 0 && session->ended == -ECANCELED)
        return fail_as_ended(session, err);
    return r == -EIDRM && session->ended ? error_set(err, ESTALE, "%s", session->why.message) : r;
}

static int pass_reply(struct slice reply, struct mcp_request *client, struct error *err)
{
    struct slice result = json_member(reply, "result");
    AUTO_BUF struct buf words = {0};
    int64_t code = MCP_INTERNAL_ERROR;

    if (json_kind(result) == JSON_OBJECT) {
        json_append_line(&client->result, result);
        return 0;
    }
    struct slice error = json_member(reply, "error");
    slice_to_int(json_member(error, "code"), INT32_MIN, INT32_MAX, &code);
    client->code =
        client->modern && code == LEGACY_RESOURCE_NOT_FOUND ? MCP_INVALID_PARAMS : (int)code;
    json_unquote(&words, json_member(error, "message"));
    buf_clear(&client->error_data);
    json_append_line(&client->error_data, json_member(error, "data"));
    return error_set(err, SESSION_EREFUSED, "%s", buf_string(&words) ?: "refused");
}

static int follow_call(struct session *session, struct stream *stream, struct mcp_request *client,
                       struct error *err)
{
    for (;;) {
        AUTO_WIRE_MESSAGE struct wire_message message = {0};

        int r = session_receive(session, stream, &message, err);
        if (r <= 0)
            return r < 0 || !client ? r : pass_reply(message.body, client, err);

        /* With no method, it could pass for the reply to another request of the client's. */
        if (client && !client->exchange->cancelled &&
            json_kind(json_member(message.body, "method")) == JSON_STRING)
            client->exchange->notify(client->exchange, message.body);
    }
}

/* What decides which of a server's messages reach it. One with no id cannot be asked anything. */
static char *describe_client(const struct mcp_request *client)
{
    struct slice token = json_member(client->meta, "progressToken");
    AUTO_BUF struct buf text = {0};

    buf_printf(&text, "{\"modern\":%s", client->modern ? "true" : "false");
    rewrite_add(&text, "id", client->id);
    rewrite_add(&text, "progressToken", mcp_is_id(token) ? token : SLICE_NONE);
    if (json_member(client->meta, MCP_META("logLevel")).len)
        rewrite_add(&text, MCP_META("logLevel"), slice_of("true"));
    return xasprintf("%s}", buf_string(&text));
}

int session_call(struct session *session, const struct session_call *call, struct error *err)
{
    size_t counted = call->params.len > SERVER_MESSAGE_SMALL ? call->params.len : 0;
    struct slice schema = call->schema.len ? call->schema : slice_of("null");
    AUTO_STREAM struct stream *stream = NULL;
    AUTO_FREE char *client = call->client ? describe_client(call->client) : NULL;
    AUTO_FREE char *members =
        xasprintf("\"method\":\"%s\",\"client\":%s,\"schema\":%.*s,\"params\":", call->method,
                  client ?: "null", (int)schema.len, schema.data);

    if (large_calls_bytes + counted > LARGE_CALLS_BYTES_MAX)
        return error_set(err, EBUSY, "%zu MiB of large calls are in flight; let some finish",
                         large_calls_bytes / MIB);
    large_calls_bytes += counted;
    int r = session_send(session, "call", members, call->params.len ? call->params : slice_of("{}"),
                         &stream, err)
                ?: follow_call(session, stream, call->client, err);
    large_calls_bytes -= counted;
    return r;
}

int session_watch(struct session *session, struct slice uri, bool wanted, struct error *err)
{
    AUTO_STREAM struct stream *stream = NULL;

    return session_send(session, wanted ? "watch" : "unwatch", "\"uri\":", uri, &stream, err)
               ?: follow_call(session, stream, NULL, err);
}

/* The id of a question begins with that of the lease. */
void session_pass_answer(struct session *session, struct slice response)
{
    if (session->ready && !session->ended &&
        slice_starts_with(slice_skip(json_member(response, "id"), 1), session->lease.id))
        wire_post(&session->outbox, "answer", slice_trim(response), true);
}
