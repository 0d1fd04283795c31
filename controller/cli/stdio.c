/*
 * `berth stdio`: MCP on standard input and output, passed to the daemon line by line.
 *
 * A client starts this once and seldom again, so it outlives the daemon: when that goes away,
 * requests in flight get an error, and the next one starts a new daemon.
 */
#include "controller/cli/verbs.h"
#include "controller/client/client.h"
#include "lib/mcp/mcp.h"

#include <sys/wait.h>

#define CONNECT_TRIES 3
#define DAEMON_LOST                                                                                \
    "the Berth controller stopped or hung up, so this call may or may not have run; workstations " \
    "and their jobs are unharmed, and workspace_status shows where work stands"

struct bridge {
    const struct cli *cli;
    struct client_session session;
    struct stream *client, *daemon;
    struct fiber_lock writing;
    struct fiber_group replies; /* has a member for as long as the daemon is there */
    cJSON *pending;             /* a key for each request in flight: its id's own text */
    char own_name[MCP_NAME_MAX];
};

static int send_to_client(struct bridge *bridge, struct buf *line)
{
    int r = fiber_lock(&bridge->writing);

    if (r == 0) {
        r = stream_write_line(bridge->client, buf_slice(line));
        fiber_unlock(&bridge->writing);
    }
    return r;
}

static void forget_request(struct bridge *bridge, struct slice id)
{
    AUTO_FREE char *key = slice_to_string(id);

    cJSON_DeleteItemFromObjectCaseSensitive(bridge->pending, key);
}

static void note_request(struct bridge *bridge, struct slice message)
{
    struct slice id = json_member(message, "id"), method = json_member(message, "method");
    AUTO_FREE char *key = slice_to_string(id);

    if (json_string_is(method, "notifications/cancelled"))
        forget_request(bridge, json_member(json_member(message, "params"), "requestId"));
    if (method.len && mcp_is_id(id))
        cJSON_AddNullToObject(bridge->pending, key);
}

static void note_reply(struct bridge *bridge, struct slice message)
{
    forget_request(bridge, json_member(message, "id"));
}

/* Any other batch gets one error, which names none of its ids. */
static bool is_answered_in_parts(struct slice batch)
{
    struct slice rest = batch, message;
    size_t count = 0;

    while (count <= MCP_BATCH_MAX && json_next(&rest, NULL, &message))
        count++;
    return count <= MCP_BATCH_MAX && json_check(batch, IGNORE_ERROR) == 0;
}

static void note_each(struct bridge *bridge, struct slice text,
                      void (*note)(struct bridge *bridge, struct slice message))
{
    struct slice message;

    if (json_kind(text) != JSON_ARRAY)
        note(bridge, text);
    else if (is_answered_in_parts(text))
        while (json_next(&text, NULL, &message))
            note(bridge, message);
}

static void fail_pending(struct bridge *bridge, const char *why)
{
    AUTO_BUF struct buf reply = {0};

    while (bridge->pending->child) {
        mcp_format_error(&reply, slice_of(bridge->pending->child->string), MCP_INTERNAL_ERROR, why);
        cJSON_DeleteItemFromArray(bridge->pending, 0);
        send_to_client(bridge, &reply);
    }
}

static void pass_replies(void *argument)
{
    struct bridge *bridge = argument;
    AUTO_BUF struct buf line = {0};

    /* A line that the daemon's end cut short is not passed on. */
    while (stream_read_line(bridge->daemon, &line) > 0 && !bridge->daemon->ended) {
        note_each(bridge, buf_slice(&line), note_reply);
        if (send_to_client(bridge, &line) < 0)
            break;
    }
    fail_pending(bridge, DAEMON_LOST);
}

static int ensure_daemon(struct bridge *bridge, struct error *err)
{
    if (bridge->replies.count)
        return 0;
    stream_close(TAKE_PTR(bridge->daemon));

    /* Its only children are the daemons that it has started. */
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;

    /* A daemon that dies as it is greeted has been asked nothing yet. */
    int r = -ECONNRESET;
    for (int tries = 0; tries < CONNECT_TRIES && (r == -ECONNRESET || r == -EPIPE); tries++)
        r = client_connect(bridge->cli, &bridge->session, &bridge->daemon, err);
    if (r == 0)
        fiber_start(&bridge->replies, pass_replies, bridge);
    return r;
}

/* The daemon answers what it has been sent, and then hangs up too. */
static void hang_up(struct bridge *bridge)
{
    if (bridge->daemon)
        stream_finish(bridge->daemon);
    fiber_group_wait(&bridge->replies, 0);
}

/* The daemon learns who speaks as a session begins, so this ends the one that has no name. */
static void note_own_name(struct bridge *bridge, struct slice message)
{
    if (bridge->session.client || bridge->session.calls_itself || bridge->pending->child)
        return;

    struct slice params = json_member(message, "params"), info = json_member(params, "clientInfo");
    if (!info.len)
        info = json_member(json_member(params, "_meta"), MCP_META("clientInfo"));
    if (!json_copy_string(json_member(info, "name"), bridge->own_name, sizeof(bridge->own_name)))
        return;
    bridge->session.calls_itself = bridge->own_name;
    hang_up(bridge);
}

/* An oversized line goes through in pieces, for the daemon to refuse. */
static int pass_requests(struct bridge *bridge)
{
    AUTO_BUF struct buf line = BUF_LIMITED(MCP_MESSAGE_MAX);
    struct error err;
    int r;

    while ((r = stream_read_line(bridge->client, &line)) > 0 || r == -EMSGSIZE) {
        if (r > 0)
            note_own_name(bridge, buf_slice(&line));

        int connected = ensure_daemon(bridge, &err);
        if (r > 0)
            note_each(bridge, buf_slice(&line), note_request);
        if (connected < 0)
            fail_pending(bridge, err.message);
        else if ((r > 0 ? stream_write_line(bridge->daemon, buf_slice(&line))
                        : stream_write(bridge->daemon, buf_slice(&line))) < 0)
            fiber_group_wait(&bridge->replies, 0);
    }
    return r;
}

static int run_stdio(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *pending = cJSON_CreateObject();
    struct bridge bridge = {
        cli,
        {true, cli_option(cli, "workspace"), .client = cli_option(cli, "client")},
        .pending = pending};

    if (bridge.session.client && bridge.session.workspace)
        return error_set(err, CLI_EUSAGE,
                         "a --client has the workspaces that it was given; give --workspace to "
                         "`berth connect` instead");
    int r = ensure_daemon(&bridge, err);
    if (r < 0)
        return r;
    bridge.client = stream_from_stdio();
    r = pass_requests(&bridge);
    hang_up(&bridge);
    stream_close(bridge.daemon);
    stream_close(bridge.client);
    return r < 0 ? error_sys(err, r, "cannot read standard input") : 0;
}

const struct cli_verb stdio_verb = {
    .name = "stdio",
    .summary = "Serve MCP on standard input and output, for a client that starts its own servers.",
    .example = "claude mcp add berth -- berth stdio",
    .options =
        CLI_OPTIONS({"workspace", "WORKSPACE", "confine the client to this one workspace", 0},
                    {"client", "NAME:ID", "be this client, as `berth connect` has set it up", 0}),
    .run = run_stdio,
};
