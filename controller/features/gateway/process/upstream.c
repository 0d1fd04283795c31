/* An upstream's life, and its calls. */
#include "controller/base/fetch.h"
#include "controller/features/gateway/process/transport.h"
#include "lib/base/log.h"
#include "lib/base/version.h"
#include "lib/json/rewrite.h"

#define CALLS_MAX 64 /* so that one that hangs cannot take all of a workstation's connections */
#define REPLACED_SECRETS_MAX 64
#define CALL_OPEN 1

static LIST_HEAD(, upstream) upstreams; /* those that have not ended */

void upstream_unref(struct upstream *upstream)
{
    if (!upstream || --upstream->references)
        return;
    cJSON_Delete(upstream->hidden);
    cJSON_Delete(upstream->watched);
    buf_free(&upstream->capabilities);
    free(upstream);
}

void upstream_fail_call(struct upstream_call *call, int code, const char *message)
{
    if (call->outcome == CALL_OPEN)
        call->outcome = error_set(call->err, code, "%s", message);
    fiber_wake(&call->settled);
}

void upstream_end(struct upstream *upstream, int code, const char *why)
{
    AUTO_BUF struct buf news = {0};
    struct upstream_call *call;

    if (upstream->ended)
        return;
    upstream->ended = true;
    LIST_REMOVE(upstream, entry);
    wire_format_error(&news, code, why);
    wire_post(upstream->controller, "ended", buf_slice(&news), false);
    LIST_FOREACH(call, &upstream->calls, entry)
        upstream_fail_call(call, code, why);
    fiber_wake(&upstream->changed);
    fiber_cancel(upstream->life);
}

static void live(struct upstream *upstream)
{
    struct error err;
    int r = 0;

    while (fiber_status() == 0 && (r = upstream_establish(upstream, &err)) == 0) {
        bool has_resources = upstream_capability(upstream, "resources").len;

        upstream->ready = true;
        fiber_wake(&upstream->changed);
        wire_post(upstream->controller, "ready",
                  slice_of(has_resources ? "{\"resources\":true}" : "{}"), false);
        while (upstream->ready && fiber_wait(&upstream->changed) == 0)
            continue;
    }
    if (fiber_status() == 0) {
        log_line("cannot connect to the MCP server %s: %s", upstream->name, err.message);
        upstream_end(upstream, r, err.message);
    }
    upstream_end(upstream, ECANCELED, "the gateway's process was stopped; try again");
}

void upstream_run(struct slice request, struct outbox *controller)
{
    AUTO(upstream_unref) struct upstream *upstream = NEW(struct upstream);
    bool remote = slice_is(json_member(request, "remote"), "true");

    json_copy_string(json_member(request, "lease"), upstream->lease, sizeof(upstream->lease));
    json_copy_string(json_member(request, "name"), upstream->name, sizeof(upstream->name));
    upstream->controller = controller;
    upstream->hidden = cJSON_CreateObject();
    upstream->watched = cJSON_CreateArray();
    upstream->transport = remote ? &transport_http : &transport_lines;
    upstream->life = fiber_self();
    upstream->references = 1;
    LIST_INSERT_HEAD(&upstreams, upstream, entry);
    live(upstream);

    SCOPED_SHIELD();
    fiber_group_stop(&upstream->listening);
    upstream->transport->close(upstream);
}

struct upstream *upstream_find(struct slice lease)
{
    struct upstream *upstream;

    LIST_FOREACH(upstream, &upstreams, entry) {
        if (json_string_is(lease, upstream->lease)) {
            upstream->references++;
            break;
        }
    }
    return upstream;
}

int upstream_fill(struct upstream *upstream, cJSON *request, cJSON **filled,
                  struct stream **container, struct error *err)
{
    AUTO_JSON cJSON *whole = JSON_SET(request, {"lease", json_string(upstream->lease)});
    const cJSON *each;

    int r = wire_ask(WIRE_FD, "fill", whole, filled, container, err);
    if (r < 0)
        return r;
    fetch_take_variables(json_get(*filled, "variables"));

    /* Tokens rotate without end, so those in use go last, and the longest unused are dropped. */
    const cJSON *in_use = json_get(*filled, "hidden");
    cJSON_ArrayForEach(each, in_use) {
        AUTO_BUF struct buf escaped = {0};

        json_escape(&escaped, slice_of(each->valuestring));
        cJSON_DeleteItemFromObjectCaseSensitive(upstream->hidden, each->valuestring);
        json_set_text(upstream->hidden, each->valuestring, buf_slice(&escaped));
    }
    while (cJSON_GetArraySize(upstream->hidden) > cJSON_GetArraySize(in_use) + REPLACED_SECRETS_MAX)
        cJSON_DeleteItemFromArray(upstream->hidden, 0);
    return 0;
}

void upstream_tell(struct upstream *upstream, const char *members, ...)
{
    va_list args;

    va_start(args, members);
    AUTO_FREE char *rest = xvasprintf(members, args);
    va_end(args);
    AUTO_FREE char *message = xasprintf("{\"jsonrpc\":\"2.0\",%s}", rest);
    if (upstream->connection && !upstream->ended)
        upstream->transport->send(upstream, slice_of(message), NULL);
}

/* The client's own _meta goes along, except for what describes the hop between it and us. */
static void format_meta(struct buf *out, const struct upstream *upstream,
                        const struct upstream_call *call, struct slice id)
{
    const struct mcp_request *client = call->client;
    struct slice theirs = json_member(call->params, "_meta");
    struct slice capabilities = json_member(theirs, MCP_META("clientCapabilities"));

    buf_putc(out, '{');
    rewrite_copy(out, theirs,
                 REWRITE_EXCEPT("progressToken", MCP_META("protocolVersion"),
                                MCP_META("clientInfo"), MCP_META("clientCapabilities")));
    if (mcp_wants_progress(client))
        rewrite_add(out, "progressToken", id);
    if (upstream->modern) {
        rewrite_add(out, MCP_META("protocolVersion"), slice_of("\"" MCP_MODERN_VERSION "\""));
        rewrite_add(out, MCP_META("clientInfo"),
                    slice_of("{\"name\":\"berth\",\"version\":\"" BERTH_VERSION "\"}"));
        rewrite_add(out, MCP_META("clientCapabilities"),
                    client && client->modern && capabilities.len ? capabilities : slice_of("{}"));
    }
    buf_putc(out, '}');
}

static int format_request(struct buf *out, const struct upstream *upstream,
                          const struct upstream_call *call)
{
    AUTO_BUF struct buf id = {0}, meta = {0};

    buf_printf(&id, "%lld", (long long)call->id);
    format_meta(&meta, upstream, call, buf_slice(&id));
    buf_printf(out, "{\"jsonrpc\":\"2.0\",\"id\":%s,\"method\":\"%s\",\"params\":", buf_string(&id),
               call->method);
    rewrite_set(out, call->params, "_meta", meta.len > 2 ? buf_slice(&meta) : SLICE_NONE);
    return buf_putc(out, '}');
}

static void give_up(struct upstream *upstream, struct upstream_call *call)
{
    if (call->carrier)
        fiber_cancel(call->carrier);
    /* Over HTTP, hanging up is how a modern call is cancelled. */
    if (upstream->ready && !(upstream->modern && upstream->transport == &transport_http))
        upstream_tell(upstream,
                      "\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":%lld}",
                      (long long)call->id);
}

int upstream_call(struct upstream *upstream, struct upstream_call *call, struct error *err)
{
    AUTO_BUF struct buf request = {0};

    /* The handshake's own calls are those of the fiber that runs the upstream. */
    while (!upstream->ready && !upstream->ended && fiber_self() != upstream->life)
        if (fiber_wait(&upstream->changed) < 0)
            return error_sys(err, fiber_status(), "it is still starting");
    if (upstream->ended)
        return error_set(err, EIDRM, "it has ended");
    if (upstream->call_count >= CALLS_MAX)
        return error_set(err, EBUSY, "it has %d calls in flight; let some finish", CALLS_MAX);

    call->id = ++upstream->last_id;
    call->outcome = CALL_OPEN;
    call->err = err;
    LIST_INSERT_HEAD(&upstream->calls, call, entry);
    upstream->call_count++;

    int r = format_request(&request, upstream, call);
    if (r == 0)
        upstream->transport->send(upstream, buf_slice(&request), call);
    buf_free(&request);
    while (r == 0 && call->outcome == CALL_OPEN)
        r = fiber_wait(&call->settled);
    LIST_REMOVE(call, entry);
    upstream->call_count--;
    if (call->outcome != CALL_OPEN)
        return call->outcome;
    give_up(upstream, call);
    return error_sys(err, r, "no reply came");
}

struct upstream_call *upstream_find_call(struct upstream *upstream, int64_t id)
{
    struct upstream_call *call;

    LIST_FOREACH(call, &upstream->calls, entry)
        if (call->id == id && call->outcome == CALL_OPEN)
            break;
    return call;
}
