/* What a server sends: replies, notifications, and a legacy server's own questions. */
#include "controller/base/mask.h"
#include "controller/features/gateway/process/transport.h"
#include "lib/json/rewrite.h"

#define QUESTIONS_MAX 1024

static struct upstream_call *call_with_id(struct upstream *upstream, struct slice id)
{
    int64_t number;

    return slice_to_int(id, 1, INT64_MAX, &number) < 0 ? NULL
                                                       : upstream_find_call(upstream, number);
}

static void take_reply(struct upstream_call *call, struct buf *message)
{
    struct slice result = json_member(buf_slice(message), "result");
    struct slice error = result.len ? SLICE_NONE : json_member(buf_slice(message), "error");
    AUTO_BUF struct buf words = {0};

    if (json_kind(result.len ? result : error) != JSON_OBJECT) {
        upstream_fail_call(call, EPROTO, "its reply has neither a result nor an error");
        return;
    }
    call->reply = TAKE_VALUE(*message, BUF_LIMITED(message->max));
    call->result = result;
    call->error = error;
    json_unquote(&words, json_member(error, "message"));
    call->outcome = result.len ? 0
                               : error_set(call->err, EREMOTE, "it refused %s: %.*s", call->method,
                                           SLICE_ARG(buf_slice(&words)));
    fiber_wake(&call->settled);
}

/*
 * The client that a question or a line of the log is for. A shared stream does not say, so it goes
 * to the newest call. All of an upstream's clients are in one workspace.
 */
static struct mcp_request *likely_client(struct upstream *upstream, int64_t carried)
{
    struct upstream_call *call;

    LIST_FOREACH(call, &upstream->calls, entry)
        if (call->client && (!carried || call->id == carried))
            return call->client;
    return NULL;
}

/*
 * The id that the client sees is this and then the server's own, so nothing need be remembered. A
 * server counts afresh after each handshake, so an answer must not outlast one.
 */
static char *question_prefix(const struct upstream *upstream)
{
    return xasprintf("%s-%u-", upstream->lease, upstream->handshakes);
}

static void pass_question(struct upstream *upstream, struct mcp_request *client,
                          struct slice question, struct slice id)
{
    AUTO_FREE char *prefix = question_prefix(upstream);
    AUTO_FREE char *wrapped = xasprintf("%s%.*s", prefix, (int)id.len, id.data);
    AUTO_BUF struct buf message = {0};

    upstream->open_questions = MIN(upstream->open_questions + 1, QUESTIONS_MAX);
    if (rewrite_set_string(&message, question, "id", wrapped) == 0)
        client->exchange->notify(client->exchange, buf_slice(&message));
}

int upstream_pass_answer(struct upstream *upstream, struct slice response, struct error *err)
{
    AUTO_FREE char *prefix = question_prefix(upstream);
    AUTO_BUF struct buf wrapped = {0};

    json_unquote(&wrapped, json_member(response, "id"));
    struct slice id = buf_slice(&wrapped);
    if (!upstream->open_questions || !slice_eat(&id, prefix) || !mcp_is_id(id))
        return error_set(err, ESRCH, "it has no such question open");

    /* Only these members go on: with a `method`, a response would be a request in disguise. */
    const char *key = json_member(response, "result").len ? "result" : "error";
    struct slice value = json_member(response, key);
    upstream->open_questions--;
    upstream_tell(upstream, "\"id\":%.*s,\"%s\":%.*s", (int)id.len, id.data, key, (int)value.len,
                  value.data);
    return 0;
}

static void take_question(struct upstream *upstream, const char *method, struct slice message,
                          int64_t carried)
{
    struct mcp_request *client = likely_client(upstream, carried);
    struct slice id = json_member(message, "id");

    if (!mcp_is_id(id))
        return;
    if (streq(method, "ping"))
        upstream_tell(upstream, "\"id\":%.*s,\"result\":{}", (int)id.len, id.data);
    else if (client && !client->modern && client->id.len)
        pass_question(upstream, client, message, id);
    else
        upstream_tell(upstream,
                      "\"id\":%.*s,\"error\":{\"code\":%d,\"message\":\"the client behind this "
                      "gateway cannot be asked\"}",
                      (int)id.len, id.data, MCP_METHOD_NOT_FOUND);
}

static void pass_progress(struct upstream *upstream, const char *method, struct slice params)
{
    struct upstream_call *call = call_with_id(upstream, json_member(params, "progressToken"));
    AUTO_BUF struct buf theirs = {0};

    if (call && mcp_wants_progress(call->client) &&
        rewrite_set(&theirs, params, "progressToken",
                    json_member(call->client->meta, "progressToken")) == 0)
        mcp_notify(call->client, method, buf_slice(&theirs));
}

static void take_notification(struct upstream *upstream, const char *method, struct slice message,
                              int64_t carried)
{
    struct slice params = json_member(message, "params");
    struct mcp_request *client = likely_client(upstream, carried);

    if (streq(method, "notifications/progress")) {
        pass_progress(upstream, method, params);
    } else if (streq(method, "notifications/message")) {
        if (client && (!client->modern || json_member(client->meta, MCP_META("logLevel")).len))
            mcp_notify(client, method, params);
    } else if (!upstream->ended) {
        wire_post(upstream->controller, "notice", message, true);
    }
}

void upstream_mask(const struct upstream *upstream, struct buf *text)
{
    const cJSON *secret;

    cJSON_ArrayForEach(secret, upstream->hidden) {
        AUTO_BUF struct buf twice = {0};

        mask_overwrite(text, secret->valuestring); /* as JSON spells it */
        if (streq(secret->valuestring, secret->string))
            continue;
        json_escape(&twice, slice_of(secret->valuestring)); /* a tool's text is often JSON too */
        mask_overwrite(text, buf_string(&twice));
        mask_overwrite(text, secret->string);
    }
}

void upstream_receive(struct upstream *upstream, struct buf *message, int64_t carried)
{
    char method[MCP_NAME_MAX];
    struct error err;

    upstream_mask(upstream, message);
    struct slice text = slice_trim(buf_slice(message)), id = json_member(text, "id");
    bool is_reply = !json_copy_string(json_member(text, "method"), method, sizeof(method));

    /* A server that refuses a POST unread cannot know its id. */
    struct upstream_call *call = !is_reply ? NULL
                                 : carried && json_member(text, "error").len
                                     ? upstream_find_call(upstream, carried)
                                     : call_with_id(upstream, id);
    if (json_check(text, &err) < 0) {
        error_format(&err, 0, "its reply is not valid: %s", err.message);
        if (call) /* anything else is a banner or a stray print, and is skipped */
            upstream_fail_call(call, EPROTO, err.message);
    } else if (call) {
        take_reply(call, message);
    } else if (!is_reply && id.len) {
        take_question(upstream, method, text, carried);
    } else if (!is_reply) {
        take_notification(upstream, method, text, carried);
    }
}
