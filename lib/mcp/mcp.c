#include "lib/mcp/mcp.h"

#include "lib/io/message_budget.h"

/* Each has a stack, and batches multiply a transport's own limit. Past this, they take turns. */
#define BATCH_ITEMS_AT_ONCE 1024
#define ID_MAX 1024
#define NOTIFICATION_BACKLOG (1 * MIB)

#define NO_ROOM_MESSAGE                                                                            \
    "the call ran, but its reply was lost: too much is waiting for clients to read it. Ask for "   \
    "less at once"

static const struct mcp_method *find_in(const struct mcp_method *methods, const char *name)
{
    for (; methods->name; methods++)
        if (streq(methods->name, name))
            return methods;
    return NULL;
}

static const struct mcp_method *find_method(const struct mcp_server *server, const char *name)
{
    return find_in(server->methods, name) ?: find_in(mcp_built_in_methods, name);
}

bool mcp_wants_stream(const struct mcp_server *server, struct slice message)
{
    char name[MCP_NAME_MAX];

    if (!json_copy_string(json_member(message, "method"), name, sizeof(name)))
        return false;
    const struct mcp_method *method = find_method(server, name);
    return method && method->flags & MCP_TAKES_STREAM;
}

static void begin_reply(struct buf *out, struct slice id)
{
    buf_puts(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    buf_append(out, id.len ? id : slice_of("null"));
}

static void format_error(struct buf *out, struct slice id, int code, const char *message,
                         struct slice data)
{
    buf_clear(out);
    begin_reply(out, id);
    buf_printf(out, ",\"error\":{\"code\":%d,\"message\":", code);
    json_quote(out, slice_of(message));
    if (data.len) {
        buf_puts(out, ",\"data\":");
        buf_append(out, data);
    }
    buf_puts(out, "}}");
}

void mcp_format_error(struct buf *out, struct slice id, int code, const char *message)
{
    format_error(out, id, code, message, SLICE_NONE);
}

static void add_unless_present(struct buf *out, struct slice result, const char *key,
                               const char *value)
{
    if (json_kind(json_member(result, key)) == JSON_ABSENT)
        buf_printf(out, "\"%s\":%s,", key, value);
}

static int format_result(struct buf *out, const struct mcp_request *request, unsigned flags,
                         struct error *err)
{
    struct slice result = request->result.len ? buf_slice(&request->result) : slice_of("{}");
    struct slice members = slice_trim(slice_skip(result, 1));

    begin_reply(out, request->id);
    buf_puts(out, ",\"result\":{");
    if (request->modern)
        add_unless_present(out, result, "resultType", "\"complete\"");
    if (request->modern && flags & MCP_CACHEABLE) {
        add_unless_present(out, result, "ttlMs", "0");
        add_unless_present(out, result, "cacheScope", "\"private\"");
    }
    if (slice_is(members, "}") && slice_ends_with(buf_slice(out), ","))
        buf_truncate(out, out->len - 1);
    buf_append(out, members);
    buf_putc(out, '}');
    return buf_check(&request->result, "the result", err) ?: buf_check(out, "the reply", err);
}

bool mcp_is_id(struct slice id)
{
    return (json_kind(id) == JSON_STRING || json_kind(id) == JSON_NUMBER) && id.len <= ID_MAX &&
           json_check(id, IGNORE_ERROR) == 0;
}

/* Splits the message in one pass, since params may be large. */
static int parse_request(struct mcp_request *request, struct slice message, struct error *err)
{
    struct slice key, value, id = SLICE_NONE, method = SLICE_NONE, version = SLICE_NONE;

    while (json_next(&message, &key, &value)) {
        if (json_string_is(key, "id"))
            id = value;
        else if (json_string_is(key, "method"))
            method = value;
        else if (json_string_is(key, "jsonrpc"))
            version = value;
        else if (json_string_is(key, "params") && json_kind(value) != JSON_NULL)
            request->params = value;
    }
    if (id.len && !mcp_is_id(id))
        return mcp_fail(request, MCP_INVALID_REQUEST, err,
                        "\"id\" must be a number or a string of at most %d bytes", ID_MAX);
    request->id = id;
    if (!json_string_is(version, "2.0"))
        return mcp_fail(request, MCP_INVALID_REQUEST, err,
                        "a request must be an object with \"jsonrpc\": \"2.0\"");
    if (!json_copy_string(method, request->method, sizeof(request->method)))
        return mcp_fail(request, MCP_INVALID_REQUEST, err, "\"method\" must be a method's name");
    if (request->params.len && json_kind(request->params) != JSON_OBJECT)
        return mcp_fail(request, MCP_INVALID_PARAMS, err, "\"params\" must be an object");
    request->meta = json_member(request->params, "_meta");
    return 0;
}

static int check_modern(struct mcp_request *request, struct error *err)
{
    struct slice capabilities = json_member(request->meta, MCP_META("clientCapabilities"));
    char version[MCP_NAME_MAX];

    if (!json_copy_string(json_member(request->meta, MCP_META("protocolVersion")), version,
                          sizeof(version)) ||
        json_kind(capabilities) != JSON_OBJECT)
        return mcp_fail(request, MCP_INVALID_PARAMS, err, "params._meta must hold %s and %s",
                        MCP_META("protocolVersion"), MCP_META("clientCapabilities"));

    int r = request->exchange->admit ? request->exchange->admit(request, err) : 0;
    if (r < 0 || streq(version, MCP_MODERN_VERSION) || mcp_is_legacy_version(slice_of(version)))
        return r;

    AUTO_JSON cJSON *data =
        JSON_OF({"supported", mcp_supported_versions()}, {"requested", json_string(version)});
    json_print(&request->error_data, data);
    return mcp_fail(request, MCP_UNSUPPORTED_VERSION, err,
                    "protocol version %s is not supported; use %s", version, MCP_MODERN_VERSION);
}

static int answer(struct mcp_request *request, struct error *err)
{
    struct mcp_exchange *exchange = request->exchange;
    const struct mcp_method *method = find_method(exchange->server, request->method);
    unsigned flags = method ? method->flags : 0;

    exchange->modern = request->modern =
        exchange->modern || flags & MCP_MODERN_ONLY ||
        json_member(request->meta, MCP_META("protocolVersion")).len;
    int r = request->modern ? check_modern(request, err) : 0;
    if (r < 0)
        return r;
    if (!method || (request->modern && flags & MCP_LEGACY_ONLY))
        return mcp_fail(request, MCP_METHOD_NOT_FOUND, err, "unknown method \"%s\"",
                        request->method);
    if (flags & MCP_TAKES_STREAM && !exchange->take_stream)
        return mcp_fail(request, MCP_INVALID_REQUEST, err,
                        "%s must be the first request of a connection", request->method);

    request->fiber = fiber_self();
    LIST_INSERT_HEAD(exchange->in_flight, request, link);
    r = method->handle(request, err);
    LIST_REMOVE(request, link);
    if (exchange->accepted)
        return 0;
    return r < 0 ? r : format_result(&exchange->reply, request, flags, err);
}

/* With no sessions, two HTTP clients may look alike and share an id; then neither is cancelled. */
static void cancel_request(const struct mcp_exchange *from, struct slice id)
{
    struct mcp_request *request, *found = NULL;

    LIST_FOREACH(request, from->in_flight, link) {
        if (!slice_equal(request->id, id) || !streq(request->exchange->client, from->client))
            continue;
        if (found)
            return;
        found = request;
    }
    if (found) {
        found->exchange->cancelled = true;
        fiber_cancel(found->fiber);
    }
}

static bool is_response(struct slice message)
{
    return !json_member(message, "method").len &&
           (json_member(message, "result").len || json_member(message, "error").len);
}

static void run_single(struct mcp_exchange *exchange, struct slice message)
{
    struct mcp_request request = {.exchange = exchange, .result = BUF_LIMITED(MCP_MESSAGE_MAX)};
    struct error err = {""};

    int r = parse_request(&request, message, &err);
    if (r == 0 && request.id.len)
        r = answer(&request, &err);
    else if (r == 0 && streq(request.method, "notifications/cancelled"))
        cancel_request(exchange, json_member(request.params, "requestId"));

    if (r < 0 && !is_response(message)) {
        exchange->code = request.code ?: MCP_INTERNAL_ERROR;
        format_error(&exchange->reply, request.id, exchange->code, err.message,
                     buf_slice(&request.error_data));
    }
    buf_free(&request.result);
    buf_free(&request.error_data);
}

static void lose_reply(struct mcp_exchange *exchange)
{
    AUTO_BUF struct buf reply = TAKE_VALUE(exchange->reply, BUF_LIMITED(exchange->reply.max));

    exchange->code = MCP_INTERNAL_ERROR;
    mcp_format_error(&exchange->reply, json_member(buf_slice(&reply), "id"), exchange->code,
                     NO_ROOM_MESSAGE);
}

void mcp_exchange_hold(struct mcp_exchange *exchange, size_t backlog)
{
    size_t len = exchange->reply.len;

    /* An error would be no smaller than a short reply. */
    if (exchange->server->budgeted && !exchange->share.bytes && backlog + len > MESSAGE_SMALL_MAX &&
        !message_hold_reply(len, &exchange->share) && len > KIB)
        lose_reply(exchange);
}

bool mcp_is_behind(const struct mcp_server *server, size_t backlog)
{
    return backlog >= (server->budgeted ? MESSAGE_SMALL_MAX : NOTIFICATION_BACKLOG);
}

struct batch_item {
    struct mcp_exchange exchange;
    struct mcp_exchange *whole;
    struct slice message;
};

static size_t batch_items;

static void run_batch_item(void *argument)
{
    AUTO_FREE struct batch_item *item = argument;
    struct buf *replies = &item->whole->reply;

    run_single(&item->exchange, item->message);
    if (item->exchange.reply.len && !item->exchange.cancelled) {
        size_t total = replies->len + item->exchange.reply.len;

        if (item->whole->server->budgeted && total > MESSAGE_SMALL_MAX &&
            !message_hold_growing_reply(total, &item->whole->share) &&
            item->exchange.reply.len > KIB)
            lose_reply(&item->exchange);
        buf_putc(replies, replies->len ? ',' : '[');
        buf_append(replies, buf_slice(&item->exchange.reply));
    }
    buf_free(&item->exchange.reply);
    budget_release(&item->exchange.share); /* the next item may be waiting for it */
    batch_items--;
}

static int run_batch(struct mcp_exchange *exchange, struct slice batch, struct error *err)
{
    AUTO_GROUP struct fiber_group items = {0};
    struct slice cursor = batch, message;
    size_t count = 0;

    while (json_next(&cursor, NULL, &message))
        count++;
    if (count == 0 || count > MCP_BATCH_MAX || exchange->modern)
        return error_set(err, EINVAL,
                         "a batch holds 1 to %d requests, and needs version 2025-03-26",
                         MCP_BATCH_MAX);

    while (json_next(&batch, NULL, &message)) {
        struct batch_item *item = NEW(struct batch_item);

        *item = (struct batch_item){*exchange, exchange, message};
        item->exchange.reply = (struct buf){.max = exchange->reply.max};
        item->exchange.share = (struct budget_share){0};
        item->exchange.take_stream = NULL;
        if (++batch_items > BATCH_ITEMS_AT_ONCE)
            run_batch_item(item);
        else
            fiber_start(&items, run_batch_item, item);
    }
    fiber_group_wait(&items, 0);
    fiber_group_stop(&items);
    if (exchange->reply.len)
        buf_putc(&exchange->reply, ']');
    return buf_check(&exchange->reply, "the reply to this batch", err);
}

void mcp_exchange_run(struct mcp_exchange *exchange, struct slice message)
{
    struct slice id = SLICE_NONE;
    struct error err;

    if (json_check(message, &err) < 0) {
        /* If the id can still be made out, the client can match the error to its request. */
        id = json_member(message, "id");
        exchange->code = MCP_PARSE_ERROR;
    } else if (json_kind(message) != JSON_ARRAY) {
        run_single(exchange, message);
        return;
    } else if (run_batch(exchange, message, &err) < 0) {
        exchange->code = MCP_INVALID_REQUEST;
    } else {
        return;
    }
    mcp_format_error(&exchange->reply, mcp_is_id(id) ? id : SLICE_NONE, exchange->code,
                     err.message);
}

void mcp_notify(struct mcp_request *request, const char *method, struct slice params)
{
    AUTO_BUF struct buf message = {0};

    buf_puts(&message, "{\"jsonrpc\":\"2.0\",\"method\":");
    json_quote(&message, slice_of(method));
    buf_puts(&message, ",\"params\":");
    json_append_line(&message, params.len ? params : slice_of("{}"));
    if (buf_putc(&message, '}') == 0 && !request->exchange->cancelled)
        request->exchange->notify(request->exchange, buf_slice(&message));
}

bool mcp_wants_progress(const struct mcp_request *request)
{
    return request && mcp_is_id(json_member(request->meta, "progressToken"));
}

void mcp_progress(struct mcp_request *request, const char *format, ...)
{
    va_list args;

    if (!mcp_wants_progress(request))
        return;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);

    AUTO_JSON cJSON *params =
        JSON_OF({"progressToken", json_raw(json_member(request->meta, "progressToken"))},
                {"progress", json_int(++request->progress)}, {"message", json_string(message)});
    AUTO_BUF struct buf text = {0};
    json_print(&text, params);
    mcp_notify(request, "notifications/progress", buf_slice(&text));
}

void mcp_relay_progress(const char *message, void *request)
{
    mcp_progress(request, "%s", message);
}

int mcp_accept(struct mcp_request *request, struct stream **stream, struct error *err)
{
    struct mcp_exchange *exchange = request->exchange;
    AUTO_BUF struct buf reply = {0};

    int r = format_result(&reply, request, 0, err);
    if (r < 0)
        return r;
    exchange->accepted = true;
    r = exchange->take_stream(exchange, buf_slice(&reply), stream);
    return r < 0 ? error_sys(err, r, "cannot answer %s", request->method) : 0;
}
