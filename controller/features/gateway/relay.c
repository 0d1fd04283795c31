#include "controller/features/gateway/relay.h"

#include "controller/features/gateway/rewrite.h"
#include "lib/mcp/tool.h"

#define URI_MAX (8 * KIB)

int relay_named(const char *workspace_id, enum listing_kind kind, const char *name,
                struct slice params, struct mcp_request *request, struct error *err)
{
    AUTO_BUF struct buf renamed = {0}, schema = {0}, trimmed = {0};
    const struct listing_entry *entry;

    int r = catalog_resolve(workspace_id, kind, name, &entry, err);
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
                                buf_slice(&renamed), buf_slice(&schema), .client = request};
    return attachment_call(entry->listing->attachment, &call, err);
}

int relay_by_uri(const char *workspace_id, struct slice uri, const struct session_call *call,
                 struct error *err)
{
    const cJSON *name;
    char text[URI_MAX];

    if (!json_copy_string(uri, text, sizeof(text)))
        return error_set(err, EINVAL, "the request must name a resource's URI");

    AUTO_JSON cJSON *holders = catalog_holders(workspace_id, text);
    int r = error_set(err, ENXIO, "no attached server has the resource %.*s", SLICE_ARG(uri));
    cJSON_ArrayForEach(name, holders) {
        struct attachment *attachment = attachment_find(workspace_id, name->valuestring);

        if (r == 0 || fiber_status() < 0 || !attachment)
            continue;
        if (call->client)
            call->client->code = 0;
        r = attachment_call(attachment, call, err);
    }
    return r;
}
