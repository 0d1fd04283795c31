#include "controller/features/ports/ports.h"

#include "controller/features/ports/exposed.h"
#include "controller/features/ports/policy.h"
#include "controller/workspace/lifecycle.h"

#define PROBE_TIMEOUT_MS (15 * 1000)

#define PORT_NUMBER .type = PARAM_INT, .min = 1, .max = UINT16_MAX
#define PARAMS_PLACE                                                                               \
    {"host", PARAM_STRING, .description = "Default 127.0.0.1."},                                   \
    {                                                                                              \
        "host_port", .type = PARAM_INT, .max = UINT16_MAX,                                         \
                     .description = "Default: the same number if free."                            \
    }

static int ask_if_listening(struct workspace *workspace, uint16_t port, struct error *err)
{
    AUTO_JSON cJSON *params = JSON_OF({"port", json_int(port)}), *answer = NULL;
    SCOPED_TIMEOUT(PROBE_TIMEOUT_MS);

    return link_call(workspace, "berth/listening", params, &answer, err)
               ?: json_get_bool(answer, "listening", false);
}

static int expose(struct call *call, const char *port_argument, struct error *err)
{
    struct exposure wanted = {(uint16_t)arg_int(call, port_argument, 0), arg_string(call, "host"),
                              (uint16_t)arg_int(call, "host_port", 0)};
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int listening = workspace_wake_for_call(call, &workspace, err)
                        ?: ask_if_listening(workspace, wanted.port, err);
    int r = listening < 0 ? listening : exposed_open(workspace, &wanted, call->result, err);
    if (r == 0 && !listening)
        json_set_format(call->result, "note",
                        "Nothing listens on port %u yet. A nested container must publish it (-p).",
                        wanted.port);
    return r;
}

static int run_expose(struct call *call, struct error *err)
{
    return expose(call, "port", err);
}

static const struct tool port_expose_tool = {
    .name = "port_expose",
    .group = "ports",
    .description = "Let the user's machine reach a TCP port, even one on 127.0.0.1 or published by "
                   "a container, until port_close.",
    .hints = TOOL_IDEMPOTENT | TOOL_OPEN_WORLD,
    .params = PARAMS(PARAM_WORKSPACE_ID, {"port", PORT_NUMBER, .required = true}, PARAMS_PLACE),
    .run = run_expose,
};

static int run_sandbox_expose(struct call *call, struct error *err)
{
    json_set_string(call->args, "workspace_id", arg_string(call, "sandbox_id"));
    json_set_string(call->result, "sandboxId", arg_string(call, "sandbox_id"));
    json_set_int(call->result, "sandboxPort", arg_int(call, "sandbox_port", 0));
    return expose(call, "sandbox_port", err);
}

/* port_expose, as chat2sbx names it. */
static const struct tool sandbox_expose_tool = {
    .name = "sandbox_expose",
    .group = "ports",
    .hints = TOOL_IDEMPOTENT | TOOL_OPEN_WORLD,
    .unlisted = true,
    .params = PARAMS(PARAM_WORKSPACE_ID, {"sandbox_id", PARAM_STRING, .required = true},
                     {"sandbox_port", PORT_NUMBER, .required = true}, PARAMS_PLACE),
    .run = run_sandbox_expose,
};

static int run_close(struct call *call, struct error *err)
{
    uint16_t port = (uint16_t)arg_int(call, "port", 0);
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int closed = workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err)
                     ?: exposed_close(workspace, port, err);
    if (closed < 0)
        return closed;
    JSON_SET(call->result, {"port", json_int(port)}, {"closed", json_bool(closed)});
    if (!closed)
        JSON_SET(call->result, {"note", json_string("That port was not exposed. These are:")},
                 {"ports", exposed_list(workspace)});
    return 0;
}

static const struct tool port_close_tool = {
    .name = "port_close",
    .group = "ports",
    .description = "Stop exposing a port, ending its connections. The server keeps running.",
    .hints = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .params = PARAMS(PARAM_WORKSPACE_ID, {"port", PORT_NUMBER, .required = true}),
    .run = run_close,
};

static int run_list(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;

    int r = arg_given(call, "workspace_id")
                ? workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err)
                : 0;
    if (r == 0)
        call_set_result(call, exposed_list(workspace));
    return r;
}

static const struct tool admin_ports_tool = {
    .name = "admin_ports",
    .access = TOOL_FOR_OWNER,
    .hints = TOOL_READ_ONLY,
    .params = PARAMS(PARAM_WORKSPACE_ID),
    .run = run_list,
};

static void describe(const struct workspace *workspace, enum view view, cJSON *object)
{
    if (view == VIEW_STATUS || view == VIEW_USAGE)
        json_set(object, "ports", exposed_list(workspace));
}

const struct feature ports_feature = {
    .name = "ports",
    .tools = TOOLS(&port_expose_tool, &port_close_tool, &sandbox_expose_tool, &admin_ports_tool),
    .verbs = CLI_VERBS(&ports_verb),
    .settings = policy_settings,
    .migrations = MIGRATIONS(
        "CREATE TABLE IF NOT EXISTS ports ("
        "  workspace_id TEXT NOT NULL, port INTEGER NOT NULL,"
        "  host TEXT NOT NULL, host_port INTEGER NOT NULL, PRIMARY KEY (workspace_id, port))"),
    .start = exposed_load,
    .stopping = exposed_unload,
    .destroyed = exposed_close_all,
    .describe = describe,
};
