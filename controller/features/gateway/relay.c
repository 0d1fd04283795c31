#include "controller/features/gateway/relay.h"

#include "controller/features/gateway/mirror.h"
#include "controller/features/gateway/rewrite.h"
#include "lib/mcp/tool.h"

#define URI_MAX (8 * KIB)
#define LEGACY_RESOURCE_NOT_FOUND (-32002)

static int adopt_error(struct mcp_request *request, struct slice error, struct error *err)
{
    AUTO_BUF struct buf words = {0};
    int64_t code = MCP_INTERNAL_ERROR;

    slice_to_int(json_member(error, "code"), INT32_MIN, INT32_MAX, &code);
    if (request->modern && code == LEGACY_RESOURCE_NOT_FOUND)
        code = MCP_INVALID_PARAMS;
    json_unquote(&words, json_member(error, "message"));
    buf_clear(&request->error_data);
    json_append_line(&request->error_data, json_member(error, "data"));
    return mcp_fail(request, (int)code, err, "%s", buf_string(&words) ?: "refused");
}

static int relay(struct attachment *attachment, struct upstream_call *call, struct error *err)
{
    int r = attachment_call(attachment, call, err);

    if (r == 0 && call->error.len)
        r = adopt_error(call->client, call->error, err);
    else if (r == 0)
        json_append_line(&call->client->result, call->result);
    upstream_call_release(call);
    return r;
}

int relay_request(struct attachment *attachment, const char *method, struct slice params,
                  struct mcp_request *request, struct error *err)
{
    return relay(attachment, &(struct upstream_call){method, params, .client = request}, err);
}

int relay_named(const char *workspace_id, enum listing_kind kind, const char *name,
                struct slice params, struct mcp_request *request, struct error *err)
{
    AUTO_ATTACHMENT struct attachment *attachment = NULL;
    AUTO_BUF struct buf renamed = {0}, headers = {0}, trimmed = {0};
    const struct listing_entry *entry;

    int r = catalog_resolve(workspace_id, kind, name, &attachment, &entry, err);
    if (r == 0 && entry->unusable)
        r = error_set(err, ENOENT, "%s cannot be used: %s", name, entry->omitted);
    if (r == -ENOENT)
        request->code = MCP_INVALID_PARAMS;
    if (r < 0)
        return r;

    if (kind == LISTING_TOOLS)
        params = tool_without_client_arguments(
            params, json_member(buf_slice(&entry->definition), "inputSchema"), &trimmed);
    rewrite_set_string(&renamed, params, "name", entry->own);
    if (entry->mirrored)
        mirror_arguments(&headers, json_member(buf_slice(&entry->definition), "inputSchema"),
                         json_member(params, "arguments"));
    struct upstream_call call = {kind == LISTING_TOOLS ? "tools/call" : "prompts/get",
                                 buf_slice(&renamed), buf_slice(&headers), .client = request};
    return relay(attachment, &call, err);
}

int relay_by_uri(const char *workspace_id, struct slice uri, struct mcp_request *request,
                 struct error *err)
{
    char text[URI_MAX];

    if (!json_copy_string(uri, text, sizeof(text)))
        return mcp_fail(request, MCP_INVALID_PARAMS, err, "the request must name a resource's URI");

    AUTO(catalog_release) struct attachment **holders = catalog_holders(workspace_id, text);
    rewrite_set(&request->error_data, SLICE_NONE, "uri", uri);
    int r = mcp_fail(request, request->modern ? MCP_INVALID_PARAMS : LEGACY_RESOURCE_NOT_FOUND, err,
                     "no attached server has the resource %.*s", SLICE_ARG(uri));
    for (size_t i = 0; r < 0 && holders[i] && fiber_status() == 0; i++) {
        request->code = 0;
        r = relay_request(holders[i], request->method, request->params, request, err);
    }
    return r;
}

int relay_watch(const char *workspace_id, struct slice uri, bool wanted, struct error *err)
{
    char text[URI_MAX];

    if (!json_copy_string(uri, text, sizeof(text)))
        return error_set(err, EINVAL, "the request must name a resource's URI");

    AUTO(catalog_release) struct attachment **holders = catalog_holders(workspace_id, text);
    int r = error_set(err, ENOENT, "no attached server has the resource %.*s", SLICE_ARG(uri));
    for (size_t i = 0; r < 0 && holders[i]; i++) {
        AUTO_UPSTREAM struct upstream *upstream = NULL;

        r = attachment_connect(holders[i], &upstream, err)
                ?: upstream_watch(upstream, text, wanted, err);
    }
    return r;
}
