#include "controller/features/gateway/endpoint.h"

#include "controller/audit/audit.h"
#include "controller/audit/journal.h"
#include "controller/features/gateway/notices.h"
#include "controller/features/gateway/relay.h"
#include "controller/features/gateway/rewrite.h"
#include "controller/features/gateway/tools.h"
#include "controller/workspace/workspace.h"

#define NAME_BYTES_MAX (4 * KIB)
#define WATCHES_MAX 64
#define SET_LEVEL_TIMEOUT_MS 5000

static const char *workspace_id_of(const struct mcp_request *request)
{
    return principal_of(request)->confined_to;
}

static const struct tool *const *own_tools(const struct mcp_request *request)
{
    const struct workspace *workspace = workspace_find(workspace_id_of(request));

    return gateway_tools_for(workspace);
}

static void list_entries(struct buf *out, const struct attachment *attachment,
                         enum listing_kind kind)
{
    const struct listing *listing = &attachment->lists[kind].listing;

    for (size_t i = 0; i < listing->count; i++) {
        const struct listing_entry *entry = &listing->entries[i];

        if (entry->omitted)
            continue;
        rewrite_begin(out, SLICE_NONE);
        rewrite_set_string(out, buf_slice(&entry->definition), listing_forms[kind].key,
                           catalog_name(attachment, kind, entry));
    }
}

static int handle_list(struct mcp_request *request, UNUSED struct error *err)
{
    enum listing_kind kind = 0;
    const struct attachment *attachment;

    while (!streq(listing_forms[kind].method, request->method))
        kind++;
    catalog_refresh(workspace_id_of(request), NULL, kind, CATALOG_LIST_TIMEOUT_MS);

    buf_printf(&request->result, "{\"%s\":[", listing_forms[kind].member);
    ATTACHMENTS_OF(attachment, workspace_id_of(request))
        list_entries(&request->result, attachment, kind);
    for (const struct tool *const *tool = own_tools(request); kind == LISTING_TOOLS && *tool;
         tool++) {
        AUTO_JSON cJSON *definition = tool_describe(*tool, false);

        rewrite_begin(&request->result, SLICE_NONE);
        json_print(&request->result, definition);
    }
    buf_puts(&request->result, "]}");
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
        r = relay_named(workspace_id_of(request), LISTING_TOOLS, name, request->params, request,
                        err);
    if (r == 0 || request->code)
        return r;
    tool_refuse(request, err->message); /* as a result, which is what a model gets to read */
    return 0;
}

static int get_prompt(struct mcp_request *request, struct error *err)
{
    char name[NAME_BYTES_MAX];

    return read_name(request, request->params, name, err)
               ?: relay_named(workspace_id_of(request), LISTING_PROMPTS, name, request->params,
                              request, err);
}

static int read_resource(struct mcp_request *request, struct error *err)
{
    return relay_by_uri(workspace_id_of(request), json_member(request->params, "uri"), request,
                        err);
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
static int audited(int (*handle)(struct mcp_request *, struct error *), struct mcp_request *request,
                   struct error *err)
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
    r = handle(request, err);
    audit_end(request, r < 0 ? err->message : NULL);
    FEATURES_TELL(call_ended, action.group,
                  r < 0 || slice_is(json_member(buf_slice(&request->result), "isError"), "true"),
                  began);
    return r;
}

static int handle_call(struct mcp_request *request, struct error *err)
{
    return audited(call_tool, request, err);
}

static int handle_prompt(struct mcp_request *request, struct error *err)
{
    return audited(get_prompt, request, err);
}

static int handle_read(struct mcp_request *request, struct error *err)
{
    return audited(read_resource, request, err);
}

static int handle_complete(struct mcp_request *request, struct error *err)
{
    struct slice reference = json_member(request->params, "ref");
    AUTO_ATTACHMENT struct attachment *attachment = NULL;
    AUTO_BUF struct buf renamed = {0}, params = {0};
    const struct listing_entry *entry;
    char name[NAME_BYTES_MAX];

    if (json_member(reference, "uri").len)
        return relay_by_uri(workspace_id_of(request), json_member(reference, "uri"), request, err);
    if (read_name(request, reference, name, err) < 0 ||
        catalog_resolve(workspace_id_of(request), LISTING_PROMPTS, name, &attachment, &entry, err) <
            0)
        return mcp_fail(request, MCP_INVALID_PARAMS, err, "%s", err->message);
    rewrite_set_string(&renamed, reference, "name", entry->own);
    rewrite_set(&params, request->params, "ref", buf_slice(&renamed));
    return attachment_call(
        attachment, &(struct session_call){request->method, buf_slice(&params), .client = request},
        err);
}

static int handle_subscribe(struct mcp_request *request, struct error *err)
{
    return relay_watch(workspace_id_of(request), json_member(request->params, "uri"),
                       streq(request->method, "resources/subscribe"), err);
}

/* The nth of the workspace's sessions that keep a level, with a reference; or NULL. */
static struct session *nth_logger(const char *workspace_id, size_t n)
{
    const struct attachment *attachment;

    ATTACHMENTS_OF(attachment, workspace_id) {
        struct session *session = attachment->session;

        if (session && session->ready && !session->modern && session->has_logging && n-- == 0)
            return session_ref(session);
    }
    return NULL;
}

static int handle_set_level(struct mcp_request *request, struct error *err)
{
    SCOPED_TIMEOUT(SET_LEVEL_TIMEOUT_MS);

    for (size_t n = 0;; n++) {
        AUTO_SESSION struct session *session = nth_logger(workspace_id_of(request), n);
        struct session_call call = {request->method, .params = request->params};

        if (!session)
            return 0;
        session_call(session, &call, err);
    }
}

static void wait_for_notices(struct mcp_request *request, struct slice filter)
{
    struct subscriber subscriber = {workspace_id_of(request), request, .filter = filter};
    struct slice uris = json_member(filter, "resourceSubscriptions"), uri;
    struct waitq never = {0};
    struct error ignored;

    request->endless = true;
    notices_add(&subscriber);
    while (json_next(&uris, NULL, &uri))
        relay_watch(subscriber.workspace_id, uri, true, &ignored);
    fiber_wait(&never);
    notices_remove(&subscriber);
}

static int handle_listen(struct mcp_request *request, struct error *err)
{
    static const char *const known[] = {"toolsListChanged", "promptsListChanged",
                                        "resourcesListChanged", "resourceSubscriptions"};
    struct slice filter = json_member(request->params, "notifications");
    struct slice uris = json_member(filter, "resourceSubscriptions"), uri;
    AUTO_BUF struct buf meta = {0}, agreed = {0}, params = {0};

    for (size_t count = 1; json_next(&uris, NULL, &uri); count++)
        if (count > WATCHES_MAX)
            return mcp_fail(request, MCP_INVALID_PARAMS, err,
                            "one request can watch at most %d resources", WATCHES_MAX);
    buf_putc(&agreed, '{');
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        rewrite_add(&agreed, known[i], json_member(filter, known[i]));
    buf_putc(&agreed, '}');
    rewrite_set(&meta, SLICE_NONE, MCP_META("subscriptionId"), request->id);
    rewrite_set(&request->result, SLICE_NONE, "_meta", buf_slice(&meta));
    rewrite_set(&params, buf_slice(&request->result), "notifications", buf_slice(&agreed));
    mcp_notify(request, "notifications/subscriptions/acknowledged", buf_slice(&params));
    wait_for_notices(request, filter);
    return 0;
}

static int handle_legacy_listen(struct mcp_request *request, UNUSED struct error *err)
{
    request->exchange->notify(request->exchange, SLICE_NONE); /* opens the stream */
    wait_for_notices(request, SLICE_NONE);
    return 0;
}

const struct mcp_server endpoint_server = {
    .name = "berth-gateway",
    .capabilities = "{\"tools\":{\"listChanged\":true},\"prompts\":{\"listChanged\":true},"
                    "\"resources\":{\"listChanged\":true,\"subscribe\":true},"
                    "\"completions\":{},\"logging\":{}}",
    .methods =
        (const struct mcp_method[]){
            {"tools/list", handle_list, MCP_CACHEABLE},
            {"tools/call", handle_call, 0},
            {"prompts/list", handle_list, MCP_CACHEABLE},
            {"prompts/get", handle_prompt, 0},
            {"resources/list", handle_list, MCP_CACHEABLE},
            {"resources/templates/list", handle_list, MCP_CACHEABLE},
            {"resources/read", handle_read, MCP_CACHEABLE},
            {"resources/subscribe", handle_subscribe, MCP_LEGACY_ONLY},
            {"resources/unsubscribe", handle_subscribe, MCP_LEGACY_ONLY},
            {"completion/complete", handle_complete, 0},
            {"logging/setLevel", handle_set_level, MCP_LEGACY_ONLY},
            {"subscriptions/listen", handle_listen, MCP_MODERN_ONLY},
            {ENDPOINT_LISTEN_METHOD, handle_legacy_listen, MCP_LEGACY_ONLY},
            {0},
        },
};

void endpoint_take_answer(const char *workspace_id, struct slice response)
{
    const struct attachment *attachment;

    ATTACHMENTS_OF(attachment, workspace_id) {
        if (attachment->session)
            session_pass_answer(attachment->session, response);
    }
}
