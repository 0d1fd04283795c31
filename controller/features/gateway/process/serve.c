#include "controller/features/gateway/process/serve.h"

#include "controller/features/gateway/address.h"
#include "controller/features/gateway/process/mirror.h"
#include "controller/features/gateway/process/oauth_client.h"
#include "controller/features/gateway/process/pages.h"
#include "controller/features/gateway/url.h"

#include <signal.h>
#include <sys/prctl.h>

#define REACH_TIMEOUT_MS (15 * 1000)

struct request {
    struct stream *stream;
    struct wire_message message;
    struct upstream *upstream; /* the one that it is about */
    struct outbox outbox;      /* for what comes before the result */
    struct buf result;
    struct fiber *fiber;
    struct mcp_exchange exchange; /* stands for the client of a call */
};

void serve_take_variables(const cJSON *message)
{
    const cJSON *each;

    cJSON_ArrayForEach(each, json_get(message, "variables"))
        if (json_as_string(each) && !streq(getenv(each->string), each->valuestring))
            setenv(each->string, each->valuestring, true);
}

static int run_connect(struct request *request, UNUSED struct error *err)
{
    request->upstream = upstream_new(request->message.body, &request->outbox);
    upstream_run(request->upstream);
    return 0;
}

static void notify_client(struct mcp_exchange *exchange, struct slice message)
{
    wire_post(&CONTAINER_OF(exchange, struct request, exchange)->outbox, "notice", message, true);
}

/* Its result is the server's whole reply. */
static int run_call(struct request *request, struct error *err)
{
    struct slice body = request->message.body, about = json_member(body, "client");
    struct slice params = json_member(body, "params"), schema = json_member(body, "schema");
    struct mcp_request client = {.exchange = &request->exchange,
                                 .id = json_member(about, "id"),
                                 .meta = about,
                                 .modern = slice_is(json_member(about, "modern"), "true")};
    AUTO_BUF struct buf headers = {0};
    char method[MCP_NAME_MAX] = "";

    json_copy_string(json_member(body, "method"), method, sizeof(method));
    if (upstream_mirrors(request->upstream) && mirror_check(schema, err) == 0)
        mirror_arguments(&headers, schema, json_member(params, "arguments"));
    AUTO_UPSTREAM_CALL struct upstream_call call = {
        method, params, buf_slice(&headers), .client = slice_is(about, "null") ? NULL : &client};
    int r = upstream_call(request->upstream, &call, err);
    request->result = TAKE_VALUE(call.reply, (struct buf){0});
    return r;
}

static int run_list(struct request *request, struct error *err)
{
    int64_t kind = 0;

    slice_to_int(json_member(request->message.body, "kind"), 0, LISTING_KINDS - 1, &kind);
    int r = pages_send(request->upstream, (enum listing_kind)kind, request->stream, err);
    buf_puts(&request->result, r > 0 ? "{\"cut\":true}" : "{}");
    return MIN(r, 0);
}

static int run_watch(struct request *request, struct error *err)
{
    AUTO_BUF struct buf uri = {0};

    json_unquote(&uri, json_member(request->message.body, "uri"));
    return upstream_watch(request->upstream, buf_string(&uri) ?: "",
                          slice_is(request->message.kind, "watch"), err);
}

/* Only a forbidden address is refused: a server that is down now may be up when it is wanted. */
static int reach(const cJSON *params, cJSON *result, struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};
    AUTO_BUF struct buf headers = {0};
    AUTO_URL struct url url = {0};
    SCOPED_TIMEOUT(REACH_TIMEOUT_MS);

    fetch_add_header(&headers, "Content-Type", slice_of("application/json"), err);
    struct fetch probe = {"POST", json_get_string(params, "url"), buf_slice(&headers),
                          .body = slice_of("{\"jsonrpc\":\"2.0\",\"id\":0,\"method\":\"ping\"}")};
    int r = url_parse(probe.url, &url, err);
    if (r == 0 && address_check_host(url.host, err) == -EPERM)
        return -EPERM;
    if (r == 0 && (r = fetch_open(&probe, &response, err)) < 0 && r != -EPERM) {
        json_set_string(result, "warning", err->message);
        return 0;
    }
    return r;
}

static const struct handler {
    const char *kind;
    int (*run)(struct request *request, struct error *err);
    bool needs_upstream;
    int (*answer)(const cJSON *params, cJSON *result, struct error *err); /* in place of `run` */
} handlers[] = {
    {"call", run_call, .needs_upstream = true},
    {"list", run_list, .needs_upstream = true},
    {"watch", run_watch, .needs_upstream = true},
    {"unwatch", run_watch, .needs_upstream = true},
    {"connect", .run = run_connect},
    {"reach", .answer = reach},
    {"authorize", .answer = oauth_client_plan},
    {"redeem", .answer = oauth_client_redeem},
    {0},
};

static int handle(struct request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL, *result = NULL;
    const struct handler *handler = handlers;

    while (handler->kind && !slice_is(request->message.kind, handler->kind))
        handler++;
    if (!handler->kind)
        return error_set(err, EOPNOTSUPP, "the gateway's process has no such request");
    if (handler->needs_upstream &&
        !(request->upstream = upstream_find(json_member(request->message.body, "lease"))))
        return error_set(err, EIDRM, "it has ended");
    if (handler->run)
        return handler->run(request, err);

    int r = json_parse(request->message.body, &params, err);
    serve_take_variables(params);
    r = r ?: handler->answer(params, result = cJSON_CreateObject(), err);
    return r ?: json_print(&request->result, result);
}

/* After a request come only clients' answers to a server's questions. Hanging up cancels it. */
static void read_rest(void *argument)
{
    struct request *request = argument;
    struct error ignored;

    for (int r = 1; r > 0 || r == -EPROTO;) {
        AUTO_WIRE_MESSAGE struct wire_message answer = {0};

        if ((r = wire_receive(request->stream, &answer, &ignored)) > 0 && request->upstream)
            upstream_pass_answer(request->upstream, answer.body);
    }
    fiber_cancel(request->fiber);
}

static void write_notices(void *argument)
{
    struct request *request = argument;

    outbox_drain(&request->outbox, request->stream);
}

static void serve(void *argument)
{
    AUTO_STREAM struct stream *stream = argument;
    struct request request = {stream, .fiber = fiber_self(), .exchange.notify = notify_client};
    struct fiber_group reader = {0}, writer = {0};
    struct error err;

    int r = wire_receive(stream, &request.message, &err);
    if (r >= 0) {
        fiber_start(&reader, read_rest, &request);
        fiber_start(&writer, write_notices, &request);
        r = handle(&request, &err);
    }

    SCOPED_SHIELD();
    wire_message_free(&request.message);
    outbox_close(&request.outbox);
    fiber_group_wait(&writer, 0);
    wire_reply(stream, r, slice_trim(buf_slice(&request.result)), &err);
    fiber_group_stop(&reader);
    upstream_unref(request.upstream);
    outbox_free(&request.outbox);
    buf_free(&request.result);
}

static void stop_on_signal(void *main_fiber)
{
    if (fiber_wait_signal((const int[]){SIGTERM, SIGINT, SIGHUP, 0}) > 0)
        fiber_cancel(main_fiber);
}

/* When the controller hangs up, as by being killed, every server is closed before this returns. */
static int run_process(UNUSED const struct cli *cli, struct error *err)
{
    AUTO_GROUP struct fiber_group signals = {0};
    int type = 0;

    if (getsockopt(WIRE_FD, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)}) < 0 ||
        type != SOCK_SEQPACKET)
        return error_set(err, CLI_EUSAGE, "only the controller runs this; see `berth mcp`");
    prctl(PR_SET_NAME, "berth-gateway");
    fiber_start(&signals, stop_on_signal, fiber_self());
    wire_serve(WIRE_FD, serve);
    http_client_close();
    return 0;
}

const struct cli_verb gateway_process_verb = {
    .name = "gateway",
    .summary = "Talk to MCP servers for the controller.",
    .hidden = true,
    .run = run_process,
};
