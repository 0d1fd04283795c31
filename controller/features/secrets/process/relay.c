#include "controller/features/secrets/process/relay.h"

#include "controller/features/secrets/process/reply.h"
#include "controller/features/secrets/process/request.h"

#define PATH_SHOWN_MAX 256

static void end(struct relay *relay, bool is_whole)
{
    if (fiber_status() == 0)
        relay->is_whole = is_whole;
    fiber_group_cancel(&relay->directions);
}

/* Answers in the host's place, and ends the connection. */
static void refuse(struct relay *relay, llhttp_status_t status, const char *what, const char *why)
{
    AUTO_FREE char *words = xasprintf("Berth refused %s %s: %s.", what, relay->host, why);
    AUTO_JSON cJSON *event = JSON_OF({"error", json_string(words)});
    AUTO_BUF struct buf answer = {0};

    relay->report(relay, event);
    buf_printf(&answer,
               "HTTP/1.1 %d Refused by Berth\r\nContent-Type: text/plain\r\n"
               "Content-Length: %zu\r\nConnection: close\r\n\r\n%s\n",
               status, strlen(words) + 1, words);
    end(relay, stream_write(relay->client, buf_slice(&answer)) == 0);
}

static void refuse_request(struct relay *relay, int code, const struct error *err)
{
    llhttp_status_t status = code == -EPERM      ? HTTP_STATUS_MISDIRECTED_REQUEST
                             : code == -EMSGSIZE ? HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE
                                                 : HTTP_STATUS_BAD_REQUEST;

    if (code == -EPERM || code == -EMSGSIZE || code == -EPROTO)
        refuse(relay, status, "a request to", err->message);
    else
        end(relay, false);
}

/* The query is left out, since it may hold credentials of the client's own. */
static void report_use(struct relay *relay, const struct message *request)
{
    struct slice target = buf_slice(&request->subject), path = target;
    cJSON *names = cJSON_CreateArray();
    const cJSON *key;

    slice_split(&target, '?', &path);
    cJSON_ArrayForEach(key, relay->used)
        json_append_string(names, key->string);
    AUTO_JSON cJSON *event = JSON_OF({"secrets", names}, {"method", json_string(request->method)},
                                     {"path", json_text(slice_head(path, PATH_SHOWN_MAX))});
    relay->report(relay, event);
}

static int begin_request(struct relay *relay, struct message *request, struct buf *out,
                         struct error *err)
{
    int r = message_read_head(request, false, err)
                ?: request_check(request, relay->host, relay->port, err);
    if (r < 0 || relay->failure)
        return r;

    cJSON_Delete(relay->used);
    relay->used = cJSON_CreateObject();
    if ((r = request_put_head(out, request, relay->keys, relay->used, err)) < 0)
        return r;
    relay->in_flight = relay->is_sending = true;
    relay->is_head = streq(request->method, "HEAD");
    relay->is_old = request->is_old;
    relay->wants_close = request->wants_close;
    relay->wants_websocket = request_wants_websocket(request);
    if (relay->used->child)
        report_use(relay, request);
    return fiber_status();
}

/* Returns whether it all went. A host that stops reading may still have answered. */
static bool send_request(struct relay *relay, struct message *request, struct buf *out)
{
    for (;;) {
        message_put_body(out, buf_slice(&request->body), request->is_chunked, request->is_complete);
        if (stream_write(relay->server, buf_slice(out)) < 0)
            return false;
        buf_clear(out);
        if (request->is_complete)
            break;
        if (message_read_more(request, IGNORE_ERROR) < 0) {
            end(relay, false);
            return false;
        }
    }
    relay->is_sending = false;
    return true;
}

/* Returns whether the client has more to say, and it is its turn. */
static bool await_turn(struct relay *relay, struct message *request)
{
    int r = message_await(request);

    while (r > 0 && relay->in_flight && !relay->is_websocket)
        r = fiber_wait(&relay->answered) ?: 1;
    if (r == 0 && relay->in_flight) {
        relay->wants_close = true;
        stream_finish(relay->server);
    } else if (r <= 0) {
        end(relay, r == 0);
    }
    return r > 0;
}

static void pass_requests(void *argument)
{
    struct relay *relay = argument;
    AUTO_MESSAGE struct message request = {.stream = relay->client, .type = HTTP_REQUEST};
    AUTO_BUF struct buf out = {0};
    struct error err;

    for (bool going = true; going && await_turn(relay, &request);) {
        if (relay->is_websocket) {
            message_read_raw(&request);
            going = stream_write(relay->server, buf_slice(&request.body)) == 0;
            continue;
        }
        int r = begin_request(relay, &request, &out, &err);
        if (r < 0)
            refuse_request(relay, r, &err);
        else if (relay->failure)
            refuse(relay, HTTP_STATUS_BAD_GATEWAY, "to send a key to", relay->failure);
        going = r == 0 && !relay->failure && send_request(relay, &request, &out);
    }
}

/* Returns whether another may follow. If not, the connection has been ended. */
static bool pass_reply(struct relay *relay, struct message *reply)
{
    struct error err;

    int r = message_read_head(reply, relay->is_head, &err)
                ?: reply_check(reply, relay->wants_websocket, &err);
    if (r == -EPROTO || r == -EMSGSIZE) {
        refuse(relay, HTTP_STATUS_BAD_GATEWAY, "the reply of", err.message);
        return false;
    }
    relay->is_websocket = r == 0 && reply->status == HTTP_STATUS_SWITCHING_PROTOCOLS;
    if (relay->is_websocket)
        fiber_wake(&relay->answered);
    reply->is_old |= relay->is_old;
    reply->wants_close |= relay->wants_close;
    r = r ?: reply_relay(reply, &relay->masks, relay->client, &err);

    bool is_interim = reply->status < HTTP_STATUS_OK;
    if (r < 0 || relay->is_websocket ||
        (!is_interim && (reply->wants_close || relay->wants_close))) {
        end(relay, r == 0);
        return false;
    }
    relay->in_flight = is_interim;
    fiber_wake(&relay->answered);
    return true;
}

/* A host that hangs up or speaks between requests is done with the connection. */
static void pass_replies(void *argument)
{
    struct relay *relay = argument;
    AUTO_MESSAGE struct message reply = {.stream = relay->server, .type = HTTP_RESPONSE};

    while (message_await(&reply) > 0 && relay->in_flight)
        if (!pass_reply(relay, &reply))
            return;
    end(relay, !relay->in_flight);
}

void relay_set_keys(struct relay *relay, cJSON *keys)
{
    const cJSON *key;

    cJSON_Delete(relay->keys);
    relay->keys = keys;
    cJSON_ArrayForEach(key, keys)
        mask_set_add(&relay->masks, json_get_string(key, "value"));
    cJSON_ArrayForEach(key, relay->used)
        if ((relay->in_flight || relay->is_sending) &&
            !cJSON_Compare(key, json_get(keys, key->string), true))
            fiber_group_cancel(&relay->directions);
}

bool relay_run(struct relay *relay)
{
    fiber_start(&relay->directions, pass_requests, relay);
    if (!relay->failure)
        fiber_start(&relay->directions, pass_replies, relay);
    fiber_group_wait(&relay->directions, 0);
    fiber_group_stop(&relay->directions);
    return relay->is_whole;
}

void relay_free(struct relay *relay)
{
    cJSON_Delete(relay->keys);
    cJSON_Delete(relay->used);
    mask_set_free(&relay->masks);
}
