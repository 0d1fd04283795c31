#include "lib/mcp/rpc.h"

#include "lib/io/message_budget.h"
#include "lib/mcp/mcp.h"

/* A stream carries one request at a time, so one id serves. */
#define REQUEST_ID "1"

#define PROGRESS_MESSAGE_MAX 1024
#define ENVELOPE_MAX (16 * KIB)
#define PIECE_SIZE (256 * KIB)

/* As a tree, a reply takes many times the memory of its text. */
#define TREE_REPLY_MAX (1 * MIB)

/* Large parameters go in pieces, so that they are not in memory twice while the peer is slow. */
static int send_request(struct stream *stream, const char *method, struct slice params,
                        struct error *err)
{
    AUTO_BUF struct buf line = {0};
    int r = 0;

    buf_puts(&line, "{\"jsonrpc\":\"2.0\",\"id\":" REQUEST_ID ",\"method\":");
    json_quote(&line, slice_of(method));
    buf_puts(&line, ",\"params\":");
    if (line.len + params.len + strlen("}\n") > MCP_MESSAGE_MAX)
        return error_set(err, ENOBUFS, "the request is larger than the limit of %zu bytes",
                         MCP_MESSAGE_MAX);
    for (params = params.len ? params : slice_of("{}"); r == 0 && params.len; buf_clear(&line)) {
        json_append_line(&line, slice_head(params, PIECE_SIZE));
        params = slice_skip(params, PIECE_SIZE);
        r = buf_puts(&line, params.len ? "" : "}\n") ?: stream_write(stream, buf_slice(&line));
    }
    return r < 0 ? error_sys(err, r, "cannot send the request") : 0;
}

static int refusal(struct slice error, struct error *err)
{
    AUTO_BUF struct buf message = {0};
    int64_t code = 0;

    slice_to_int(json_member(error, "code"), INT32_MIN, INT32_MAX, &code);
    json_unquote(&message, json_member(error, "message"));
    return error_set(err, code == MCP_METHOD_NOT_FOUND ? EOPNOTSUPP : EREMOTE, "%s",
                     buf_string(&message) ?: "refused");
}

static void report_progress(struct slice notification, const struct rpc_progress *progress)
{
    struct slice text = json_member(json_member(notification, "params"), "message");
    char message[PROGRESS_MESSAGE_MAX];

    if (progress && json_string_is(json_member(notification, "method"), "notifications/progress") &&
        json_copy_string(text, message, sizeof(message)))
        progress->report(message, progress->context);
}

int rpc_call_text(struct stream *stream, const char *method, struct slice params,
                  const struct rpc_progress *progress, struct buf *result, struct error *err)
{
    AUTO_BUF struct buf line = BUF_LIMITED(MIN(buf_room(result) + ENVELOPE_MAX, MCP_MESSAGE_MAX));
    AUTO_SHARE struct budget_share share = {0};
    struct slice id;

    int r = send_request(stream, method, params, err);
    if (r < 0)
        return r;
    for (;;) {
        r = message_read_line(stream, &line, &message_replies, &share);
        if (r == -ENOBUFS)
            return error_set(err, r,
                             "the call ran, but its large reply was lost while others were being "
                             "sent; ask for fewer at once, or for less");
        if (r <= 0)
            return error_sys(err, r < 0 ? r : ECONNRESET, "no reply came");
        if (json_check(buf_slice(&line), err) < 0)
            return error_wrap(err, EPROTO, "the reply makes no sense");
        if ((id = json_member(buf_slice(&line), "id")).len)
            break;
        report_progress(buf_slice(&line), progress);
        if (share.bytes)
            buf_free(&line);
        budget_release(&share);
    }

    struct slice value = json_member(buf_slice(&line), "result");
    if (!value.len)
        return refusal(json_member(buf_slice(&line), "error"), err);
    if (!slice_is(id, REQUEST_ID) || json_kind(value) != JSON_OBJECT)
        return error_set(err, EPROTO, "the reply does not answer the request");
    json_append_line(result, value);
    return buf_check(result, "the reply", err);
}

int rpc_call(struct stream *stream, const char *method, const cJSON *params, cJSON **result,
             struct error *err)
{
    AUTO_BUF struct buf request = {0}, reply = BUF_LIMITED(TREE_REPLY_MAX);

    if (params)
        json_print(&request, params);
    int r = rpc_call_text(stream, method, buf_slice(&request), NULL, &reply, err);
    return r < 0 || !result ? r : json_parse(buf_slice(&reply), result, err);
}

int rpc_format_tool_params(struct buf *out, const char *tool, struct slice arguments,
                           const cJSON *meta)
{
    buf_puts(out, "{\"name\":");
    json_quote(out, slice_of(tool));
    if (meta) {
        buf_puts(out, ",\"_meta\":");
        json_print(out, meta);
    }
    buf_puts(out, ",\"arguments\":");
    buf_append(out, arguments.len ? arguments : slice_of("{}"));
    return buf_putc(out, '}');
}

bool rpc_tool_result_text(struct slice result, struct buf *out)
{
    struct slice blocks = json_member(result, "content"), block;

    while (json_next(&blocks, NULL, &block)) {
        if (json_unquote(out, json_member(block, "text")) == -EINVAL) {
            buf_putc(out, '[');
            json_unquote(out, json_member(block, "type"));
            buf_putc(out, ']');
        }
        if (!slice_ends_with(buf_slice(out), "\n"))
            buf_putc(out, '\n');
    }
    return slice_is(json_member(result, "isError"), "true");
}

int rpc_call_tool(struct stream *stream, const char *tool, const cJSON *arguments,
                  const struct rpc_progress *progress, cJSON **result, struct error *err)
{
    AUTO_BUF struct buf printed = {0}, params = {0}, reply = {0}, text = {0};
    AUTO_JSON cJSON *meta = cJSON_CreateObject(), *parsed = NULL;

    if (arguments)
        json_print(&printed, arguments);
    if (progress)
        json_set_int(meta, "progressToken", 1);
    rpc_format_tool_params(&params, tool, buf_slice(&printed), meta);
    int r = rpc_call_text(stream, "tools/call", buf_slice(&params), progress, &reply, err);
    if (r < 0)
        return r;

    bool failed = rpc_tool_result_text(buf_slice(&reply), &text);
    if (json_parse(buf_slice(&text), &parsed, err) < 0)
        return error_wrap(err, EPROTO, "the result of %s makes no sense", tool);
    if (failed)
        return error_set(err, EREMOTE, "%s", json_get_string(parsed, "error") ?: "it failed");
    if (result)
        *result = TAKE_PTR(parsed);
    return 0;
}
