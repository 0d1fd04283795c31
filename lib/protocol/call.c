#include "lib/protocol/call.h"

#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/mcp/mcp.h"

static void show_progress(const char *message, UNUSED void *context)
{
    log_line("%s", message);
}

const struct rpc_progress *cli_progress(void)
{
    static const struct rpc_progress on_terminal = {show_progress, NULL};

    return isatty(STDERR_FILENO) ? &on_terminal : NULL;
}

int cli_call_tool(const struct cli *cli, struct stream *server, struct error *err)
{
    AUTO_BUF struct buf input = BUF_LIMITED(MCP_MESSAGE_MAX), params = {0}, result = {0},
                        text = {0};
    struct slice arguments = slice_of(cli->operands[1] ?: "{}");
    AUTO_JSON cJSON *meta = cJSON_CreateObject();

    if (slice_is(arguments, "-")) {
        int r = fd_read_all(STDIN_FILENO, &input);
        if (r < 0)
            return buf_check(&input, "the input", err)
                       ?: error_sys(err, r, "cannot read the input");
        arguments = buf_slice(&input);
    }
    if (json_check(arguments, err) < 0)
        return error_wrap(err, CLI_EUSAGE, "the arguments must be one JSON object");

    if (cli_progress())
        json_set_int(meta, "progressToken", 1);
    rpc_format_tool_params(&params, cli->operands[0], arguments, meta);
    int r = rpc_call_text(server, "tools/call", buf_slice(&params), cli_progress(), &result, err);
    if (r < 0)
        return r;

    bool failed = rpc_tool_result_text(buf_slice(&result), &text);
    return cli_print(buf_slice(&text), err) ?: failed;
}
