#include "agent/server.h"

#include "agent/checkpoints/checkpoints.h"
#include "agent/exec/clients.h"
#include "agent/exec/events.h"
#include "agent/methods.h"
#include "agent/picture/picture.h"
#include "agent/settings.h"
#include "agent/system/authorities.h"
#include "agent/system/hostname.h"
#include "agent/system/placeholders.h"
#include "agent/tools.h"
#include "lib/base/digest.h"
#include "lib/base/log.h"
#include "lib/channel/channel.h"
#include "lib/io/net.h"
#include "lib/protocol/call_back.h"
#include "lib/protocol/carry.h"
#include "lib/protocol/checkpoint.h"
#include "lib/protocol/handshake.h"
#include "lib/protocol/placeholders.h"
#include "lib/protocol/spare.h"

#define TOKEN_LINE_MAX 1024
#define TOKEN_TIMEOUT_MS 10000

static struct channel *controller;

static int handle_hello(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL, *result = cJSON_CreateObject();

    int r = json_parse(request->params, &params, err)
                ?: handshake_check(params, HANDSHAKE_CONTROLLER, &(int){0}, err);
    r = r ?: settings_from_controller(json_get(params, "settings"), err);
    if (r < 0)
        return r;
    if (request->exchange->context) {
        controller = request->exchange->context;
        checkpoints_expect(json_get_bool(params, CHECKPOINT_HELLO_KEY, false));
    }
    hostname_adopt(json_get_string(params, "hostname"), IGNORE_ERROR);
    authorities_set_owners(json_get_string(params, "authorities"));
    placeholders_take(json_get(params, PLACEHOLDERS_MEMBER));
    handshake_describe(result);
    json_print(&request->result, result);
    return 0;
}

static void serve_called(void *argument)
{
    AUTO_STREAM struct stream *stream = argument;

    server_serve_connection(stream, NULL);
}

static int handle_call_back(struct mcp_request *request, struct error *err)
{
    char token[TOKEN_LINE_MAX];

    if (!json_copy_string(json_member(request->params, "token"), token, sizeof(token)))
        return mcp_fail(request, MCP_INVALID_PARAMS, err, "\"token\" must be a short string");
    int fd = net_connect_unix(CALL_BACK_FOLDER "/" CALL_BACK_SOCKET, err);
    if (fd < 0)
        return fd;

    AUTO_STREAM struct stream *stream = stream_from_socket(fd);
    int r = stream_write(stream, slice_of(token));
    if (r < 0)
        return error_sys(err, r, "cannot send the token");
    fiber_start(NULL, serve_called, TAKE_PTR(stream));
    return 0;
}

static const struct mcp_method methods[] = {
    {"tools/list", tools_list, MCP_CACHEABLE},
    {"tools/call", tools_call, 0},
    {"berth/hello", handle_hello, 0},
    {CALL_BACK_METHOD, handle_call_back, 0},
    {PLACEHOLDERS_METHOD, placeholders_handle, 0},
    {SPARE_PREPARE_METHOD, spare_handle_prepare, 0},
    {SPARE_TAKE_METHOD, spare_handle_take, 0},
    {"berth/output", fresh_handle, 0},
    {"berth/pictures", picture_handle_content, 0},
    {"berth/status", status_handle, 0},
    {"berth/revoke", clients_handle_revoke, 0},
    {"berth/events", events_handle, MCP_TAKES_STREAM},
    {"berth/exec", streaming_handle_exec, MCP_TAKES_STREAM},
    {"berth/logs", streaming_handle_logs, MCP_TAKES_STREAM},
    {"berth/lease", lease_handle, MCP_TAKES_STREAM},
    {"berth/pause", pause_handle, MCP_TAKES_STREAM},
    {"berth/pack", copy_handle_pack, MCP_TAKES_STREAM},
    {"berth/unpack", copy_handle_unpack, MCP_TAKES_STREAM},
    {CHECKPOINT_FOLLOW_METHOD, checkpoints_handle_follow, MCP_TAKES_STREAM},
    {CHECKPOINT_SAVE_METHOD, checkpoints_handle_save, MCP_TAKES_STREAM},
    {CHECKPOINT_RESTORE_METHOD, checkpoints_handle_restore, MCP_TAKES_STREAM},
    {"berth/folder/scan", folder_handle_scan, MCP_TAKES_STREAM},
    {"berth/folder/write", folder_handle_write, MCP_TAKES_STREAM},
    {"berth/folder/work", folder_handle_work, MCP_TAKES_STREAM},
    {"berth/folder/step", folder_handle_step, MCP_TAKES_STREAM},
    {"berth/dial", dial_handle, MCP_TAKES_STREAM},
    {"berth/listening", dial_handle_listening, 0},
    {CARRY_LISTEN_METHOD, carry_handle_listen, 0},
    {CARRY_DIAL_METHOD, carry_handle_dial, MCP_TAKES_STREAM},
    {"berth/git/step", git_steps_handle, 0},
    {"berth/git/upload-pack", git_streams_upload_pack, MCP_TAKES_STREAM},
    {"berth/git/routes", git_routes_handle, 0},
    {"berth/git/lfs", git_streams_remote, MCP_TAKES_STREAM},
    {"berth/git/remote", git_streams_remote, MCP_TAKES_STREAM},
    {0},
};

static const struct mcp_server server = {
    .name = "berth-agent",
    .instructions = "These tools act inside one Linux machine. To compute, analyse data or try a "
                    "snippet, use execute_code: its variables last from call to call. To run "
                    "programs, builds and servers, use workspace_exec. A reply that names a job is "
                    "not finished: call job_wait rather than starting the work again.",
    .capabilities = "{\"tools\":{}}",
    .methods = methods,
};

void server_serve_lines(struct stream *stream)
{
    mcp_serve_lines(stream, &server, NULL);
}

static void serve_channel_stream(struct stream *stream, void *context)
{
    mcp_serve_lines(stream, &server, *(struct channel **)context);
}

static void serve_channel(struct stream *transport)
{
    AUTO(channel_free) struct channel *channel = NULL;
    struct error err;

    channel = channel_new(transport, CHANNEL_LISTENER, serve_channel_stream, &channel);
    if (channel_run(channel, &err) == -EPROTO)
        log_line("dropped a connection: %s", err.message);
    if (controller == channel)
        controller = NULL;
}

static bool presents_token(struct stream *stream, const char *token)
{
    AUTO_BUF struct buf line = BUF_LIMITED(TOKEN_LINE_MAX);
    SCOPED_TIMEOUT(TOKEN_TIMEOUT_MS);

    return stream_read_line(stream, &line) > 0 &&
           digest_equal_secret(slice_trim(buf_slice(&line)), slice_of(token));
}

void server_serve_connection(struct stream *stream, void *token)
{
    struct slice first;

    if ((token && !presents_token(stream, token)) || stream_peek(stream, &first) < 0 || !first.len)
        return;
    if (channel_is_first_byte(first.data[0]))
        serve_channel(stream);
    else
        server_serve_lines(stream);
}

int server_open_to_controller(struct stream **stream, struct error *err)
{
    if (!controller)
        return error_set(err, ENOTCONN,
                         "the Berth controller is not connected; try again when "
                         "the owner has started it");
    return channel_open(controller, stream, err);
}
