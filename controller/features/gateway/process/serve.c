/*
 * The gateway's process. All in this folder runs there, and nowhere else: it reads what servers and
 * OAuth providers send. It has no settings, database or engine, and asks the controller for the
 * credentials of each request (see child.h).
 */
#include "controller/base/address.h"
#include "controller/base/url.h"
#include "controller/features/gateway/gateway.h"
#include "controller/features/gateway/process/oauth.h"
#include "controller/features/gateway/process/upstream.h"

#include <signal.h>
#include <sys/prctl.h>

#define REACH_TIMEOUT_MS (15 * 1000)

struct request {
    struct stream *stream;
    struct wire_message message;
    struct outbox outbox; /* for what comes before the result */
    struct buf result;
    struct fiber *fiber;
    struct mcp_exchange exchange; /* stands for the client of a call */
};

static void notify_client(struct mcp_exchange *exchange, struct slice message)
{
    wire_post(&CONTAINER_OF(exchange, struct request, exchange)->outbox, "notice", message, true);
}

/* The result of a "call" is the server's whole reply. A "list" sends its entries first. */
static int ask_server(struct request *request, struct error *err)
{
    struct slice body = request->message.body, about = json_member(body, "client");
    AUTO(upstream_unref) struct upstream *upstream = upstream_find(json_member(body, "lease"));
    struct mcp_request client = {.exchange = &request->exchange,
                                 .id = json_member(about, "id"),
                                 .meta = about,
                                 .modern = slice_is(json_member(about, "modern"), "true")};
    char method[MCP_NAME_MAX] = "";

    if (!upstream)
        return error_set(err, EIDRM, "it has ended");
    json_copy_string(json_member(body, "method"), method, sizeof(method));
    if (slice_is(request->message.kind, "list"))
        return upstream_list(upstream, method, request->stream, err);

    struct upstream_call call = {method, json_member(body, "params"), json_member(body, "schema"),
                                 .client = about.len ? &client : NULL};
    int r = upstream_relay(upstream, &call, err);
    request->result = call.reply;
    return r == -EREMOTE && call.client ? 0 : r;
}

/* Only a forbidden address is refused: a server that is down now may be up when it is wanted. */
static int reach(const cJSON *params, cJSON *result, struct error *err)
{
    AUTO_RESPONSE struct http_response response = {0};
    AUTO_URL struct url url = {0};
    SCOPED_TIMEOUT(REACH_TIMEOUT_MS);

    struct fetch probe = {"POST", json_get_string(params, "url"), FETCH_SENDS_JSON,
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

static int handle(struct request *request, struct error *err)
{
    struct slice kind = request->message.kind;

    if (slice_is(kind, "call") || slice_is(kind, "list"))
        return ask_server(request, err);
    if (slice_is(kind, "connect")) {
        upstream_run(request->message.body, &request->outbox);
        return 0;
    }

    AUTO_JSON cJSON *params = NULL, *result = cJSON_CreateObject();
    int r = json_parse(request->message.body, &params, err);
    if (r < 0)
        return r;
    fetch_take_variables(json_get(params, "variables"));
    r = slice_is(kind, "authorize") ? oauth_client_plan(params, result, err)
        : slice_is(kind, "redeem")  ? oauth_client_redeem(params, result, err)
                                    : reach(params, result, err);
    return r ?: json_print(&request->result, result);
}

/* Nothing follows a request, and hanging up cancels it. */
static void watch_hang_up(void *argument)
{
    struct request *request = argument;

    stream_discard(request->stream);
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
        fiber_start(&reader, watch_hang_up, &request);
        fiber_start(&writer, write_notices, &request);
        r = handle(&request, &err);
    }

    SCOPED_SHIELD();
    fiber_group_stop(&reader);
    wire_message_free(&request.message);
    outbox_close(&request.outbox);
    fiber_group_wait(&writer, 0);
    wire_reply(stream, r, slice_trim(buf_slice(&request.result)), &err);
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

    if (!process_is_run_by_controller())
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
