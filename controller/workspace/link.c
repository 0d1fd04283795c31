#include "controller/workspace/link.h"

#include "controller/base/settings.h"
#include "controller/workspace/authorities.h"
#include "controller/workspace/lifecycle.h"
#include "lib/base/log.h"
#include "lib/protocol/handshake.h"

#define HELLO_TIMEOUT_MS (90 * 1000)
#define OPENING_TIMEOUT_MS (90 * 1000)
#define OUTWARD_METHODS_MAX 16

/* A stream that the agent opens begins with one small request, whose method takes it over. */
#define OPENING_MAX (16 * KIB)

/* All that a workstation can ask of the controller. Its tools are never among these. */
static void serve_outward(struct stream *stream, void *workspace)
{
    struct mcp_method methods[OUTWARD_METHODS_MAX] = {0};
    const struct mcp_server server = {.name = "berth",
                                      .capabilities = "{}",
                                      .methods = methods,
                                      .message_max = OPENING_MAX,
                                      .streams_only = true};

    FOR_EACH_FEATURE(feature)
        ENTRIES_APPEND(methods, feature->outward_methods);
    mcp_serve_lines(stream, &server, workspace);
}

static void run_link(void *argument)
{
    struct workspace *workspace = argument;
    struct link *link = &workspace->link;
    struct error err;

    if (channel_run(link->channel, &err) == -EPROTO)
        log_line("dropped the connection to %s: %s", workspace->record.name, err.message);

    bool unexpected = TAKE_VALUE(link->up, false) && fiber_status() == 0;
    stream_close(TAKE_PTR(link->spare));
    channel_free(TAKE_PTR(link->channel));
    stream_close(TAKE_PTR(link->transport));
    fiber_group_stop(&link->watchers);
    if (unexpected)
        workspace_rejoin_soon(workspace);
}

void link_describe_name(const struct record *record, cJSON *params)
{
    char hostname[HOSTNAME_SIZE];

    if (record->kind != KIND_WORKSPACE)
        return;
    json_set_string(json_get(params, "settings"), "BERTH_WORKSPACE_NAME", record->name);
    json_set_string(params, "hostname", record_hostname(record, hostname));
}

static int say_hello(struct workspace *workspace, const struct record *record,
                     struct slice authorities, struct error *err)
{
    AUTO_JSON cJSON *params = cJSON_CreateObject(), *answer = NULL;
    cJSON *shared = settings_for_agent();
    SCOPED_TIMEOUT(HELLO_TIMEOUT_MS);

    handshake_describe(params);
    json_set_text(shared, "BERTH_JOB_PREFIX", SLICE(workspace->record.id, JOB_PREFIX_LEN));
    json_set(params, "settings", shared);
    link_describe_name(&workspace->record, params);
    if (authorities.len)
        json_set_text(params, "authorities", authorities);
    int r = FEATURES_ASK(hello, workspace, record, params, err);
    if (r < 0)
        return r;
    if ((r = link_call(workspace, "berth/hello", params, &answer, err)) < 0)
        return r == -EREMOTE ? r : error_sys(err, r, "its agent did not answer");
    return handshake_check(answer, HANDSHAKE_AGENT, &workspace->link.protocol, err);
}

int link_open(struct workspace *workspace, const struct record *record, struct error *err)
{
    struct link *link = &workspace->link;
    AUTO_BUF struct buf authorities = {0};

    /* Whom a machine of someone else's trusts is theirs to say. */
    link_close(workspace);
    int r = record->kind == KIND_ATTACHED ? 0 : authorities_read(&authorities, err);
    if (r == 0)
        r = workspace->backend->connect(record, &link->transport, err);
    if (r < 0)
        return r;
    link->generation = record->generation;
    link->runtime = (struct runtime){0};
    link->channel = channel_new(link->transport, CHANNEL_DIALER, serve_outward, workspace);
    fiber_start(&link->runner, run_link, workspace);

    r = say_hello(workspace, record, buf_slice(&authorities), err);
    if (r < 0 || !link->channel) {
        link_close(workspace);
        return r ?: error_sys(err, ECONNRESET, "its agent did not answer");
    }
    link->up = true;
    fiber_start(&link->watchers, idle_watch, workspace);
    FOR_EACH_FEATURE(feature)
        if (feature->watch)
            fiber_start(&link->watchers, feature->watch, workspace);
    return 0;
}

void link_close(struct workspace *workspace)
{
    workspace->link.up = false;
    fiber_group_stop(&workspace->link.runner);
}

/* One request and its reply, on the spare stream if there is one. */
struct conversation {
    struct workspace *workspace;
    const struct channel *channel;
    struct stream *stream;
};

static int begin(struct workspace *workspace, struct conversation *talk, struct error *err)
{
    struct link *link = &workspace->link;

    *talk = (struct conversation){workspace, link->channel, TAKE_PTR(link->spare)};
    if (!link->channel)
        return -ECONNRESET;
    return talk->stream ? 0 : channel_open(link->channel, &talk->stream, err);
}

static bool ran_out_of_memory(const struct workspace *workspace)
{
    const struct backend *backend = workspace->backend;
    struct runtime runtime;

    if (!backend->await_end)
        return false;
    backend->await_end(&workspace->record);
    return backend->inspect(&workspace->record, &runtime, &(struct error){""}) == 0 &&
           runtime.ran_out_of_memory;
}

static int put_in_words(const struct workspace *workspace, int r, struct error *err)
{
    if (r == -ECONNRESET && ran_out_of_memory(workspace))
        return error_set(err, r,
                         OUT_OF_MEMORY_NOTICE " The next call starts %s afresh; use less memory.",
                         workspace->record.name);

    const char *name = workspace->record.name;
    switch (r) {
    case -ECONNRESET:
        return error_set(err, r,
                         "the connection to %s was lost, so the call may or may not have run; see "
                         "workspace_status, which will reconnect",
                         name);
    case -ETIMEDOUT:
        return error_set(err, r,
                         "%s did not answer in time, so the call may or may not have run; if this "
                         "goes on, use workspace_stop",
                         name);
    case -EOPNOTSUPP:
    case -EPROTO:
    case -EMSGSIZE:
        return error_wrap(err, r, "the agent in %s is misbehaving", name);
    default:
        return r;
    }
}

int link_require(const struct workspace *workspace, int since, const char *what, struct error *err)
{
    if (workspace->link.protocol >= since)
        return 0;
    return error_set(err, ENOTSUP,
                     "the agent in %s is too old for %s; the owner must run `berth workspace "
                     "upgrade`, or use workspace_recreate_runtime for a fresh system",
                     workspace->record.name, what);
}

/* Closing the stream is also what cancels a request that is still running. */
static int end(struct conversation *talk, int r, struct error *err)
{
    struct link *link = &talk->workspace->link;

    if (r == 0 && link->channel == talk->channel && !link->spare)
        link->spare = TAKE_PTR(talk->stream);
    stream_close(talk->stream);
    return put_in_words(talk->workspace, r, err);
}

int link_call_text(struct workspace *workspace, const char *method, struct slice params,
                   const struct rpc_progress *progress, struct buf *result, struct error *err)
{
    struct conversation talk;

    int r = begin(workspace, &talk, err)
                ?: rpc_call_text(talk.stream, method, params, progress, result, err);
    return end(&talk, r, err);
}

int link_call(struct workspace *workspace, const char *method, const cJSON *params, cJSON **result,
              struct error *err)
{
    struct conversation talk;

    int r = begin(workspace, &talk, err) ?: rpc_call(talk.stream, method, params, result, err);
    return end(&talk, r, err);
}

int link_call_tool(struct workspace *workspace, const char *tool, const cJSON *arguments,
                   const struct rpc_progress *progress, cJSON **result, struct error *err)
{
    struct conversation talk;

    int r = begin(workspace, &talk, err)
                ?: rpc_call_tool(talk.stream, tool, arguments, progress, result, err);
    return end(&talk, r, err);
}

int link_open_stream(struct workspace *workspace, const char *method, const cJSON *params,
                     struct stream **stream, cJSON **result, struct error *err)
{
    struct channel *channel = workspace->link.channel;
    AUTO_STREAM struct stream *opened = NULL;
    SCOPED_TIMEOUT(OPENING_TIMEOUT_MS);

    int r = channel ? channel_open(channel, &opened, err) : -ECONNRESET;
    if (r == 0 && (r = rpc_call(opened, method, params, result, err)) == 0)
        *stream = TAKE_PTR(opened);
    return put_in_words(workspace, r, err);
}
