/*
 * Serves MCP_GATEWAY_URL. The agent hands each connection over as it is, and HTTP is spoken here,
 * where the workspace is known from the channel that it came on and not from anything it says.
 */
#include "controller/auth/access.h"
#include "controller/features/gateway/attachment.h"
#include "controller/features/gateway/gateway.h"
#include "controller/serve/mcp_http.h"
#include "controller/workspace/workspace.h"

/* What a workstation can make the controller hold. All together get SHARED_BY_ALL times as much
 * memory. */
#define CONNECTIONS_MAX 112 /* leaves some of the channel's streams for git */
#define BODY_MAX (16 * MIB)
#define LARGE_BODIES_MAX 4
#define UNREAD_MAX (96 * MIB)
#define SHARED_BY_ALL 2

/* One for each workspace that has connections. */
struct caller {
    struct principal principal;
    struct mcp_endpoint endpoint;
    struct http_group group;
    struct http_quota quota;
    size_t connections; /* a legacy request goes on after its client has hung up, and counts */
};

static struct http_quota common_quota;

static struct http_quota make_quota(size_t times)
{
    return (struct http_quota){
        {"memory for large requests to the gateway", .limit = times * LARGE_BODIES_MAX * BODY_MAX},
        {"memory for the gateway's replies", .limit = times * UNREAD_MAX}};
}

/* Takes a client's response to a question, whose id begins with that of its server's lease. */
static bool take_answer(const struct caller *caller, struct slice message)
{
    struct attachment *each;

    if (json_kind(message) != JSON_OBJECT || json_member(message, "method").len ||
        !(json_member(message, "result").len || json_member(message, "error").len) ||
        json_check(message, IGNORE_ERROR) < 0)
        return false;
    struct slice id = slice_skip(json_member(message, "id"), 1);
    ATTACHMENTS_OF(each, caller->principal.confined_to)
        if (each->session.ready && slice_starts_with(id, each->session.lease.id))
            session_call(&each->session, &(struct session_call){WIRE_ANSWER, .params = message},
                         IGNORE_ERROR);
    return true;
}

static void on_request(struct http_incoming *request)
{
    struct caller *caller = request->context;
    struct slice origin = http_get_header(request, "Origin");

    /* The workstation has a browser, and a page in it is not the workspace. */
    if (!access_allows_host(http_get_header(request, "Host")) ||
        (origin.data && !access_allows_origin(origin)))
        mcp_http_refuse(request, MHD_HTTP_FORBIDDEN, "this Host or Origin is not allowed");
    else if (!streq(request->path, "/mcp"))
        mcp_http_refuse(request, MHD_HTTP_NOT_FOUND, "MCP is served at /mcp");
    else if (take_answer(caller, slice_trim(buf_slice(&request->body))))
        http_reply(request, MHD_HTTP_ACCEPTED, NULL, slice_of(""));
    else
        mcp_http_serve(&caller->endpoint, &caller->principal, request);
}

static struct caller *new_caller(const char *workspace_id)
{
    struct caller *caller = NEW(struct caller);

    caller->principal.via = "workstation";
    slice_copy(slice_of(workspace_id), caller->principal.confined_to,
               sizeof(caller->principal.confined_to));
    caller->endpoint = (struct mcp_endpoint){
        .server = &endpoint_server,
        .on_get = "{\"jsonrpc\":\"2.0\",\"id\":\"GET\",\"method\":\"" ENDPOINT_LISTEN_METHOD "\"}"};
    caller->quota = make_quota(1);
    if (!common_quota.bodies.name)
        common_quota = make_quota(SHARED_BY_ALL);
    caller->group =
        (struct http_group){on_request, BODY_MAX, .quotas = {&caller->quota, &common_quota}};
    return caller;
}

int inside_handle(struct mcp_request *request, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = workspace_ref(request->exchange->context);
    struct gateway_part *part = GATEWAY_PART(workspace);
    struct stream *stream;

    if (workspace->record.kind == KIND_SANDBOX)
        return error_set(err, EPERM, "a sandbox has no MCP servers");
    if (!workspace->link.up)
        return error_set(err, EAGAIN, "the controller is still connecting; try again");
    struct caller *caller = part->caller = part->caller ?: new_caller(workspace->record.id);
    if (caller->connections == CONNECTIONS_MAX)
        return error_set(err, EBUSY,
                         "the gateway has %d connections or requests from this workspace",
                         CONNECTIONS_MAX);
    caller->connections++;
    int r = mcp_accept(request, &stream, err);
    if (r == 0)
        http_serve_stream(&caller->group, stream, caller);
    if (--caller->connections == 0)
        free(TAKE_PTR(part->caller));
    return r;
}
