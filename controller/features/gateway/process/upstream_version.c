/* What differs between protocol versions: the handshake, and how to hear of changes. */
#include "controller/features/gateway/process/transport.h"
#include "controller/features/gateway/rewrite.h"
#include "lib/base/version.h"

#define PROBE_TIMEOUT_MS 5000 /* some legacy servers ignore what they do not know */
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

/* -EAGAIN if the answer says nothing of the version. */
static int discover(struct upstream *upstream, struct error *err)
{
    AUTO_UPSTREAM_CALL struct upstream_call call = {.method = "server/discover"};
    SCOPED_TIMEOUT(upstream->transport->carries_each_call ? HTTP_PROBE_TIMEOUT_MS
                                                          : PROBE_TIMEOUT_MS);

    set_modern(upstream, true);
    int r = upstream_call(upstream, &call, err);
    set_modern(upstream, rewrite_array_has(json_member(call.result, "supportedVersions"),
                                           MCP_MODERN_VERSION));
    note_capabilities(upstream, call.result);

    struct slice offered = json_member(json_member(call.error, "data"), "supported");
    if (r == -EREMOTEIO || rewrite_array_has(offered, MCP_MODERN_VERSION))
        return -EAGAIN;
    return r == -ETIMEDOUT || r == -EPROTO ? 0 : r;
}

int upstream_probe(struct upstream *upstream, struct error *err)
{
    int r = discover(upstream, err);

    if (r == -EAGAIN)
        r = discover(upstream, err);
    return r == -EAGAIN ? 0 : r;
}

int upstream_initialize(struct upstream *upstream, struct error *err)
{
    AUTO_UPSTREAM_CALL struct upstream_call call = {
        .method = "initialize",
        .params =
            slice_of("{\"protocolVersion\":\"" MCP_LEGACY_VERSION "\","
                     "\"capabilities\":{\"elicitation\":{\"form\":{}},\"sampling\":{}},"
                     "\"clientInfo\":{\"name\":\"berth\",\"version\":\"" BERTH_VERSION "\"}}")};
    struct error ignored;

    int r = upstream_ask(upstream, &call, err);
    /* A server that knows only the modern version may have been too slow to start for the probe. */
    if (r == -EREMOTE && discover(upstream, &ignored) == 0 && upstream->modern)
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
    static const char *const lists[][2] = {{"tools", "toolsListChanged"},
                                           {"prompts", "promptsListChanged"},
                                           {"resources", "resourcesListChanged"}};
    AUTO_JSON cJSON *params = cJSON_CreateObject();
    cJSON *filter = cJSON_AddObjectToObject(params, "notifications");
    const cJSON *uri;

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        if (slice_is(json_member(upstream_capability(upstream, lists[i][0]), "listChanged"),
                     "true"))
            json_set_bool(filter, lists[i][1], true);
    cJSON *uris =
        upstream->watched->child ? cJSON_AddArrayToObject(filter, "resourceSubscriptions") : NULL;
    cJSON_ArrayForEach(uri, upstream->watched)
        json_append_string(uris, uri->string);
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

        if (upstream_ask(upstream, &call, &err) == -EREMOTE || fiber_sleep(pause) < 0)
            return;
    }
}

void upstream_listen(struct upstream *upstream)
{
    fiber_group_cancel(&upstream->listening);
    if (upstream->modern && !upstream->ended)
        fiber_start(&upstream->listening, keep_listening, upstream);
}

int upstream_watch(struct upstream *upstream, const char *uri, bool wanted, struct error *err)
{
    if (!upstream->modern) {
        AUTO_BUF struct buf params = {0};

        rewrite_set_string(&params, SLICE_NONE, "uri", uri);
        AUTO_UPSTREAM_CALL struct upstream_call call = {.method = wanted ? "resources/subscribe"
                                                                         : "resources/unsubscribe",
                                                        .params = buf_slice(&params)};
        return upstream_ask(upstream, &call, err);
    }
    if (wanted == !!json_get(upstream->watched, uri))
        return 0;
    if (wanted && cJSON_GetArraySize(upstream->watched) >= WATCHED_MAX)
        return error_set(err, ENOBUFS, "at most %d resources can be watched", WATCHED_MAX);
    if (wanted)
        json_set_bool(upstream->watched, uri, true);
    else
        cJSON_DeleteItemFromObjectCaseSensitive(upstream->watched, uri);
    upstream_listen(upstream);
    return 0;
}
