#include "controller/features/gateway/relay.h"

#include "controller/features/gateway/rewrite.h"
#include "lib/mcp/tool.h"

#define URI_MAX (8 * KIB)

int relay_named(const char *workspace_id, enum listing_kind kind, const char *name,
                struct slice params, struct mcp_request *request, struct error *err)
{
    AUTO_ATTACHMENT struct attachment *attachment = NULL;
    AUTO_BUF struct buf renamed = {0}, schema = {0}, trimmed = {0};
    const struct listing_entry *entry;

    int r = catalog_resolve(workspace_id, kind, name, &attachment, &entry, err);
    if (r == 0 && entry->unusable)
        r = error_set(err, ENOENT, "%s cannot be used: %s", name, entry->omitted);
    if (r == -ENOENT)
        request->code = MCP_INVALID_PARAMS;
    if (r < 0)
        return r;

    /* The entry does not last a wait. */
    if (kind == LISTING_TOOLS) {
        buf_append(&schema, json_member(buf_slice(&entry->definition), "inputSchema"));
        params = tool_without_client_arguments(params, buf_slice(&schema), &trimmed);
    }
    rewrite_set_string(&renamed, params, "name", entry->own);
    struct session_call call = {kind == LISTING_TOOLS ? "tools/call" : "prompts/get",
                                buf_slice(&renamed), buf_slice(&schema), request};
    return attachment_call(attachment, &call, err);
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
        r = attachment_call(
            holders[i], &(struct session_call){request->method, request->params, .client = request},
            err);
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
        AUTO_SESSION struct session *session = NULL;

        r = attachment_connect(holders[i], &session, err)
                ?: session_watch(session, uri, wanted, err);
    }
    return r;
}
