/* The MCP server that a workstation sees: its workspace's servers, and no other tool of Berth's. */
#include "controller/audit/audit.h"
#include "controller/audit/journal.h"
#include "controller/features/gateway/catalog.h"
#include "controller/features/gateway/gateway.h"
#include "controller/workspace/workspace.h"
#include "lib/json/rewrite.h"

#define NAME_BYTES_MAX (4 * KIB)
#define SET_LEVEL_TIMEOUT_MS 5000

static const char *workspace_id_of(const struct mcp_request *request)
{
    return principal_of(request)->confined_to;
}

static int handle_list(struct mcp_request *request, UNUSED struct error *err)
{
    enum listing_kind kind = listing_kind_of(request->method);
    const char *workspace_id = workspace_id_of(request);
    const struct attachment *attachment;
    struct buf *out = &request->result;

    catalog_refresh(workspace_id, NULL, kind, CATALOG_LIST_TIMEOUT_MS);
    buf_printf(out, "{\"%s\":[", listing_forms[kind].member);
    ATTACHMENTS_OF(attachment, workspace_id)
        for (const struct listing_entry *it = attachment->lists[kind].first; it; it = it->next) {
            if (it->omitted)
                continue;
            rewrite_begin(out, SLICE_NONE);
            rewrite_set_string(out, buf_slice(&it->definition), listing_forms[kind].key,
                               catalog_name(it));
        }

    const struct tool *const *tool = gateway_tools_for(workspace_find(workspace_id));
    for (; kind == LISTING_TOOLS && *tool; tool++) {
        AUTO_JSON cJSON *definition = tool_describe(*tool, false);

        rewrite_begin(out, SLICE_NONE);
        json_print(out, definition);
    }
    buf_puts(out, "]}");
    return 0;
}

static int read_name(struct mcp_request *request, struct slice holder, char name[NAME_BYTES_MAX],
                     struct error *err)
{
    if (json_copy_string(json_member(holder, "name"), name, NAME_BYTES_MAX))
        return 0;
    return mcp_fail(request, MCP_INVALID_PARAMS, err, "the request must have a name");
}

static int call_tool(struct mcp_request *request, struct error *err)
{
    char name[NAME_BYTES_MAX];

    int r = read_name(request, request->params, name, err);
    if (r < 0)
        return r;

    /* Calling a server's tool by its name is mcp-exec by another way. */
    const struct tool *own = gateway_tool_named(name);
    r = principal_check_tool(principal_of(request), own ?: &gateway_exec_tool, err);
    if (r == 0 && own)
        tool_run(own, request);
    else if (r == 0)
        r = catalog_call_named(workspace_id_of(request), LISTING_TOOLS, name, request->params,
                               request, err);
    if (r == 0 || request->code)
        return r;
    tool_refuse(request, err->message); /* as a result, which is what a model gets to read */
    return 0;
}

static int get_prompt(struct mcp_request *request, struct error *err)
{
    char name[NAME_BYTES_MAX];

    return read_name(request, request->params, name, err)
               ?: catalog_call_named(workspace_id_of(request), LISTING_PROMPTS, name,
                                     request->params, request, err);
}

/* A request names its resource itself, or for a completion refers to it. */
static int handle_resource(struct mcp_request *request, struct error *err)
{
    bool refers = streq(request->method, "completion/complete");
    struct slice uri =
        json_member(refers ? json_member(request->params, "ref") : request->params, "uri");
    struct session_call call = {request->method, request->params, .client = request};

    request->code = MCP_INVALID_PARAMS; /* until a server is asked */
    int r = catalog_call_by_uri(workspace_id_of(request), uri, &call, err);
    if (r == -ENXIO && !request->modern)
        request->code = LEGACY_RESOURCE_NOT_FOUND;
    if (r == -ENXIO)
        rewrite_set(&request->error_data, SLICE_NONE, "uri", uri);
    return r;
}

static int wait_for_audit(struct error *err)
{
    SCOPED_TIMEOUT(TOOL_WAIT_SECONDS * 1000);
    int r = journal_wait_for_room();

    return r < 0 ? error_set(err, r,
                             "the call was not made, since it cannot be recorded; the host's disk "
                             "may be full")
                 : 0;
}

/* Recorded before it acts, like a call of one of Berth's own tools. */
static int handle_audited(struct mcp_request *request, struct error *err)
{
    const struct tool action = {.name = request->method, .group = "gateway"};
    AUTO_BUF struct buf arguments = {0};
    int64_t began = now_us();

    int r = wait_for_audit(err);
    if (r < 0)
        return r;

    const struct workspace *workspace = workspace_find(workspace_id_of(request));
    rewrite_set(&arguments, request->params, "_meta", SLICE_NONE);
    audit_begin(request, &action, buf_slice(&arguments));
    buf_free(&arguments);
    audit_started(request, workspace ? &workspace->record : NULL);
    r = streq(request->method, "tools/call")    ? call_tool(request, err)
        : streq(request->method, "prompts/get") ? get_prompt(request, err)
                                                : handle_resource(request, err);
    audit_end(request, r < 0 ? err->message : NULL);
    FEATURES_TELL(call_ended, action.group,
                  r < 0 || slice_is(json_member(buf_slice(&request->result), "isError"), "true"),
                  began);
    return r;
}

static int handle_complete(struct mcp_request *request, struct error *err)
{
    struct slice reference = json_member(request->params, "ref");
    AUTO_BUF struct buf renamed = {0}, params = {0};
    const struct listing_entry *entry;
    char name[NAME_BYTES_MAX];

    if (json_member(reference, "uri").len)
        return handle_resource(request, err);
    if (read_name(request, reference, name, err) < 0 ||
        catalog_resolve(workspace_id_of(request), LISTING_PROMPTS, name, &entry, err) < 0)
        return mcp_fail(request, MCP_INVALID_PARAMS, err, "%s", err->message);
    rewrite_set_string(&renamed, reference, "name", entry->own);
    rewrite_set(&params, request->params, "ref", buf_slice(&renamed));
    struct session_call call = {request->method, buf_slice(&params), .client = request};
    return attachment_call(entry->listing->attachment, &call, err);
}

static int handle_set_level(struct mcp_request *request, struct error *err)
{
    const struct session_call call = {request->method, .params = request->params};
    SCOPED_TIMEOUT(SET_LEVEL_TIMEOUT_MS);
    struct attachment *attachment;

    ATTACHMENTS_OF(attachment, workspace_id_of(request))
        if (attachment->session.ready)
            session_call(&attachment->session, &call, err);
    return 0;
}

const struct mcp_server endpoint_server = {
    .name = "berth-gateway",
    .capabilities = "{\"tools\":{\"listChanged\":true},\"prompts\":{\"listChanged\":true},"
                    "\"resources\":{\"listChanged\":true,\"subscribe\":true},"
                    "\"completions\":{},\"logging\":{}}",
    .methods =
        METHODS({"tools/list", handle_list, MCP_CACHEABLE}, {"tools/call", handle_audited, 0},
                {"prompts/list", handle_list, MCP_CACHEABLE}, {"prompts/get", handle_audited, 0},
                {"resources/list", handle_list, MCP_CACHEABLE},
                {"resources/templates/list", handle_list, MCP_CACHEABLE},
                {"resources/read", handle_audited, MCP_CACHEABLE},
                {"resources/subscribe", handle_resource, MCP_LEGACY_ONLY},
                {"resources/unsubscribe", handle_resource, MCP_LEGACY_ONLY},
                {"completion/complete", handle_complete, 0},
                {"logging/setLevel", handle_set_level, MCP_LEGACY_ONLY},
                {"subscriptions/listen", notices_listen, MCP_MODERN_ONLY},
                {ENDPOINT_LISTEN_METHOD, notices_listen, MCP_LEGACY_ONLY}),
};
