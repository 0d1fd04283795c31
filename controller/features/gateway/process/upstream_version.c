/* What differs between protocol versions: the handshake, and how to hear of changes. */
#include "controller/features/gateway/listing.h"
#include "controller/features/gateway/process/transport.h"
#include "lib/base/version.h"
#include "lib/json/rewrite.h"

#define START_TIMEOUT_MS (5 * 60 * 1000) /* it may be pulling an image or installing itself */
#define PROBE_TIMEOUT_MS 5000            /* some legacy servers ignore what they do not know */
#define HTTP_PROBE_TIMEOUT_MS 30000
#define WATCHED_MAX 256
#define LISTEN_PAUSE_MIN_MS 1000
#define LISTEN_PAUSE_MAX_MS (5 * 60 * 1000)

static void set_modern(struct upstream *upstream, bool modern)
{
    upstream->modern = modern;
    slice_copy(slice_of(modern ? MCP_MODERN_VERSION : ""), upstream->version,
               sizeof(upstream->version));
}

static void note_capabilities(struct upstream *upstream, struct slice result)
{
    buf_clear(&upstream->capabilities);
    buf_append(&upstream->capabilities, json_member(result, "capabilities"));
}

struct slice upstream_capability(const struct upstream *upstream, const char *name)
{
    return json_member(buf_slice(&upstream->capabilities), name);
}

/* -EAGAIN if the answer says nothing of the version. */
static int discover(struct upstream *upstream, struct error *err)
{
    AUTO_UPSTREAM_CALL struct upstream_call call = {.method = "server/discover"};
    SCOPED_TIMEOUT(upstream->transport == &transport_http ? HTTP_PROBE_TIMEOUT_MS
                                                          : PROBE_TIMEOUT_MS);

    set_modern(upstream, true);
    int r = upstream_call(upstream, &call, err);
    set_modern(upstream, rewrite_array_has(json_member(call.result, "supportedVersions"),
                                           MCP_MODERN_VERSION));
    note_capabilities(upstream, call.result);

    struct slice offered = json_member(json_member(call.error, "data"), "supported");
    if (r == -EREMOTEIO || rewrite_array_has(offered, MCP_MODERN_VERSION))
        return -EAGAIN;
    return r == -ETIMEDOUT || r == -EPROTO || r == -EREMOTE ? 0 : r;
}

static int probe(struct upstream *upstream, struct error *err)
{
    int r = discover(upstream, err);

    if (r == -EAGAIN)
        r = discover(upstream, err);
    return r == -EAGAIN ? 0 : r;
}

static int initialize(struct upstream *upstream, struct error *err)
{
    AUTO_UPSTREAM_CALL struct upstream_call call = {
        .method = "initialize",
        .params =
            slice_of("{\"protocolVersion\":\"" MCP_LEGACY_VERSION "\","
                     "\"capabilities\":{\"elicitation\":{\"form\":{}},\"sampling\":{}},"
                     "\"clientInfo\":{\"name\":\"berth\",\"version\":\"" BERTH_VERSION "\"}}")};

    int r = upstream_call(upstream, &call, err);
    /* A server that knows only the modern version may have been too slow to start for the probe. */
    if (r == -EREMOTE && discover(upstream, IGNORE_ERROR) == 0 && upstream->modern)
        return 0;
    if (r < 0)
        return r;

    struct slice version = json_member(call.result, "protocolVersion");
    if (!json_copy_string(version, upstream->version, sizeof(upstream->version)) ||
        !mcp_is_legacy_version(slice_of(upstream->version)))
        return error_set(err, EPROTO, "it speaks protocol version %.*s, which Berth does not",
                         SLICE_ARG(version));
    note_capabilities(upstream, call.result);
    upstream_tell(upstream, "\"method\":\"notifications/initialized\"");
    return 0;
}

/* False if there is nothing to listen for. */
static bool format_filter(struct buf *out, const struct upstream *upstream)
{
    AUTO_JSON cJSON *params = cJSON_CreateObject();
    cJSON *filter = cJSON_AddObjectToObject(params, "notifications");

    for (const struct listing_form *form = listing_forms; form->filter; form++)
        if (slice_is(json_member(upstream_capability(upstream, form->capability), "listChanged"),
                     "true"))
            json_set_bool(filter, form->filter, true);
    if (upstream->watched->child)
        json_set(filter, "resourceSubscriptions", cJSON_Duplicate(upstream->watched, true));
    json_print(out, params);
    return filter->child;
}

static void keep_listening(void *argument)
{
    struct upstream *upstream = argument;
    AUTO_BUF struct buf params = {0};
    struct error err;

    if (fiber_status() < 0 || !format_filter(&params, upstream))
        return;
    for (int64_t pause = LISTEN_PAUSE_MIN_MS;; pause = MIN(2 * pause, LISTEN_PAUSE_MAX_MS)) {
        AUTO_UPSTREAM_CALL struct upstream_call call = {.method = "subscriptions/listen",
                                                        .params = buf_slice(&params)};

        if (upstream_call(upstream, &call, &err) == -EREMOTE || fiber_sleep(pause) < 0)
            return;
    }
}

/* Asks a modern server to be told of changes. */
static void listen_afresh(struct upstream *upstream)
{
    fiber_group_cancel(&upstream->listening);
    if (upstream->modern && !upstream->ended)
        fiber_start(&upstream->listening, keep_listening, upstream);
}

int upstream_establish(struct upstream *upstream, struct error *err)
{
    const struct transport *transport = upstream->transport;
    SCOPED_TIMEOUT(START_TIMEOUT_MS);

    upstream->handshakes++;
    int r = transport->open(upstream, err) ?: probe(upstream, err);
    if (r == -ECONNRESET && transport == &transport_lines) { /* the server died of the probe */
        transport->close(upstream);
        r = transport->open(upstream, err);
    }
    if (r == 0 && !upstream->modern)
        r = initialize(upstream, err);
    if (r == 0 && transport->established)
        transport->established(upstream);
    if (r == 0)
        listen_afresh(upstream);
    return r;
}

static int watch(struct upstream *upstream, struct slice params, bool wanted, struct error *err)
{
    AUTO_BUF struct buf uri = {0};
    cJSON *known;

    json_unquote(&uri, json_member(params, "uri"));
    cJSON_ArrayForEach(known, upstream->watched)
        if (slice_is(buf_slice(&uri), known->valuestring))
            break;
    if (wanted == !!known)
        return 0;
    if (known)
        cJSON_Delete(cJSON_DetachItemViaPointer(upstream->watched, known));
    else if (cJSON_GetArraySize(upstream->watched) < WATCHED_MAX)
        json_append_string(upstream->watched, buf_string(&uri));
    else
        return error_set(err, ENOBUFS, "at most %d resources can be watched", WATCHED_MAX);
    listen_afresh(upstream);
    return 0;
}

int upstream_relay(struct upstream *upstream, struct upstream_call *call, struct error *err)
{
    bool subscribes = streq(call->method, "resources/subscribe");

    if (streq(call->method, WIRE_ANSWER))
        return upstream_pass_answer(upstream, call->params, err);

    /* During a handshake the version is in doubt. */
    if (upstream->ready && upstream->modern &&
        (subscribes || streq(call->method, "resources/unsubscribe")))
        return watch(upstream, call->params, subscribes, err);
    if (streq(call->method, "logging/setLevel") &&
        (upstream->modern || !upstream_capability(upstream, "logging").len))
        return 0;
    return upstream_call(upstream, call, err);
}
