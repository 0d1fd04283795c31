/* A server's lists, page by page. */
#include "controller/features/gateway/listing.h"
#include "controller/features/gateway/process/transport.h"
#include "controller/features/gateway/repair.h"
#include "lib/json/rewrite.h"

#define PAGES_MAX 512
#define LIST_TIMEOUT_MS (60 * 1000)

static int send_entry(const struct upstream *upstream, enum listing_kind kind,
                      struct slice definition, struct stream *controller, struct error *err)
{
    struct slice schema = json_member(definition, "inputSchema");
    AUTO_BUF struct buf omitted = {0}, repaired = {0}, tool = {0};
    bool mirrored = upstream->modern && upstream->transport == &transport_http;
    bool unusable = kind == LISTING_TOOLS && mirrored && mirror_check(schema, err) < 0;

    if (unusable || (kind == LISTING_TOOLS && repair_schema(&repaired, schema, err) < 0)) {
        buf_printf(&omitted, ",\"unusable\":%s,\"omitted\":", unusable ? "true" : "false");
        json_quote(&omitted, slice_of(err->message));
    } else if (kind == LISTING_TOOLS) {
        rewrite_set(&tool, definition, "inputSchema", buf_slice(&repaired));
        definition = buf_slice(&tool);
    }
    return wire_send(controller, "entry", err, slice_of("{\"definition\":"), definition,
                     buf_slice(&omitted), slice_of("}"));
}

/* An empty cursor is a cursor, but some servers mean "no more" by it, and refuse to be sent it. */
static bool is_refusal_the_end(const struct upstream_call *call)
{
    int64_t code = 0;

    slice_to_int(json_member(call->error, "code"), INT32_MIN, 0, &code);
    return code == MCP_METHOD_NOT_FOUND ||
           (call->error.len && json_string_is(json_member(call->params, "cursor"), ""));
}

int upstream_list(struct upstream *upstream, const char *method, struct stream *controller,
                  struct error *err)
{
    AUTO_JSON cJSON *followed = cJSON_CreateObject();
    AUTO_BUF struct buf params = {0};
    enum listing_kind kind = listing_kind_of(method);
    SCOPED_TIMEOUT(LIST_TIMEOUT_MS);
    size_t bytes = 0;

    /* Some servers of tools forget to say that they have any. */
    if (kind != LISTING_TOOLS && !upstream_capability(upstream, listing_forms[kind].capability).len)
        return 0;
    for (int page = 0; page < PAGES_MAX && bytes < SERVER_MESSAGE_MAX; page++) {
        AUTO_UPSTREAM_CALL struct upstream_call call = {method, .params = buf_slice(&params)};

        int r = upstream_call(upstream, &call, err);
        if (r < 0)
            return is_refusal_the_end(&call) ? 0 : r;
        struct slice entries = json_member(call.result, listing_forms[kind].member), definition;
        while (json_next(&entries, NULL, &definition))
            if (json_kind(definition) == JSON_OBJECT &&
                (r = send_entry(upstream, kind, definition, controller, err)) < 0)
                return r;

        struct slice cursor = json_member(call.result, "nextCursor");
        AUTO_FREE char *key = json_kind(cursor) == JSON_STRING ? slice_to_string(cursor) : NULL;
        if (!key || json_get(followed, key))
            return 0;
        json_set_bool(followed, key, true);
        buf_clear(&params);
        rewrite_set(&params, SLICE_NONE, "cursor", cursor);
        bytes += call.reply.len;
    }
    return wire_send(controller, "entry", err, slice_of("{\"cut\":true}"));
}
