#include "agent/client.h"

#include "lib/io/net.h"
#include "lib/mcp/rpc.h"
#include "lib/protocol/attach.h"
#include "lib/protocol/call.h"
#include "lib/protocol/control.h"

#define RELAY_TIMEOUT_MS 60000

/* Init makes its socket within milliseconds of starting, so the relay seldom has to look twice. */
#define RELAY_RECHECK_MS 5

static const char *socket_path(const struct cli *cli)
{
    return cli_option(cli, "socket") ?: CONTROL_AGENT_SOCKET;
}

int client_connect(const struct cli *cli, struct stream **agent, struct error *err)
{
    int fd = net_connect_unix(socket_path(cli), err);

    if (fd < 0)
        return error_wrap(err, fd, "no agent answers; run this inside a workstation");
    *agent = stream_from_socket(fd);
    return 0;
}

/* The relay is started together with init, which may not have made its socket yet. */
static int connect_when_ready(const struct cli *cli, struct stream **agent, struct error *err)
{
    SCOPED_TIMEOUT(RELAY_TIMEOUT_MS);
    int r;

    while ((r = client_connect(cli, agent, err)) == -ENOENT || r == -ECONNREFUSED)
        if (fiber_sleep(RELAY_RECHECK_MS) < 0)
            break;
    return r;
}

static int run_relay(const struct cli *cli, struct error *err)
{
    AUTO_STREAM struct stream *agent = NULL;

    int r = connect_when_ready(cli, &agent, err);
    if (r < 0)
        return r;

    /* A channel's agent hangs up as soon as its input ends, so this ends with either side. */
    AUTO_STREAM struct stream *controller = stream_from_stdio();
    r = stream_relay(controller, agent);
    return r < 0 ? error_sys(err, r, "the connection failed") : 0;
}

const struct cli_verb client_relay_verb = {
    .name = "relay",
    .summary = "Join standard input and output to the running agent's socket.",
    .example = "docker exec -i CONTAINER berth-agent relay",
    .run = run_relay,
};

static int run_call(const struct cli *cli, struct error *err)
{
    AUTO_STREAM struct stream *agent = NULL;

    return client_connect(cli, &agent, err) ?: cli_call_tool(cli, agent, err);
}

const struct cli_verb client_call_verb = {
    .name = "call",
    .operands = "TOOL [JSON|-]",
    .summary = "Call one tool of the running agent and print its result.",
    .example = "berth-agent call file_read '{\"path\": \"README.md\"}'",
    .run = run_call,
};

static int open_method(const struct cli *cli, const char *method, const cJSON *params,
                       struct stream **stream, cJSON **result, struct error *err)
{
    AUTO_STREAM struct stream *agent = NULL;

    int r = client_connect(cli, &agent, err) ?: rpc_call(agent, method, params, result, err);
    if (r == 0)
        *stream = TAKE_PTR(agent);
    return r;
}

static int run_exec(const struct cli *cli, struct error *err)
{
    return attach_exec(cli, cli->operands, open_method, err);
}

const struct cli_verb client_exec_verb = {
    .name = "exec",
    .operands = "-- COMMAND [ARGUMENT...]",
    .summary = "Run a command as a job of the running agent, and pass on its exit code.",
    .example = "berth-agent exec -- make test",
    .options = ATTACH_EXEC_OPTIONS,
    .run = run_exec,
};

static int run_status(const struct cli *cli, struct error *err)
{
    AUTO_STREAM struct stream *agent = NULL;
    AUTO_JSON cJSON *status = NULL;

    int r = client_connect(cli, &agent, err) ?: rpc_call(agent, "berth/status", NULL, &status, err);
    return r < 0 ? r : cli_print_json(status, err);
}

const struct cli_verb client_status_verb = {
    .name = "status",
    .summary = "Print the state of this workstation as JSON.",
    .example = "berth-agent status",
    .run = run_status,
};
