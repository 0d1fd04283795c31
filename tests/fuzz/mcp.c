/* Lines of MCP: as a server's input, with a tool that has every type of argument, and as a reply.
 */
#include "lib/mcp/rpc.h"
#include "lib/mcp/tool.h"
#include "tests/fuzz/support/fuzz.h"

#define MESSAGE_MAX 600

static void ensure_strings(const cJSON *container)
{
    const cJSON *item;

    cJSON_ArrayForEach(item, container)
        ensure(json_as_string(item));
}

/* A handler relies on each of these without looking. */
static int run_probe(struct call *call, UNUSED struct error *err)
{
    const cJSON *record, *list = json_get(call->args, "list"), *map = json_get(call->args, "map");
    const char *mode = arg_string(call, "mode");

    ensure(arg_string(call, "text") && *arg_string(call, "text"));
    ensure(!arg_given(call, "mode") || streq(mode, "on") || streq(mode, "off"));
    ensure(!arg_given(call, "count") || arg_int(call, "count", 0) >= 1);
    ensure(arg_int(call, "count", 0) <= 9 && arg_number(call, "seconds", 0) >= 0);
    ensure(!arg_given(call, "flag") || cJSON_IsBool(json_get(call->args, "flag")));
    ensure((!list || cJSON_IsArray(list)) && (!map || cJSON_IsObject(map)));
    ensure_strings(list);
    ensure_strings(map);
    cJSON_ArrayForEach(record, json_get(call->args, "records"))
        ensure(json_get_string(record, "name"));

    mcp_progress(call->request, "%s", arg_string(call, "text"));
    json_set(call->result, "arguments", cJSON_Duplicate(call->args, true));
    call_add_text(call, arg_bytes(call, "bytes"));
    return 0;
}

static const struct tool probe = {
    .name = "probe",
    .params =
        PARAMS({.name = "text", .type = PARAM_STRING, .required = true},
               {.name = "mode", .type = PARAM_STRING, .choices = CHOICES("on", "off")},
               {.name = "bytes", .type = PARAM_BYTES},
               {.name = "count", .type = PARAM_INT, .min = 1, .max = 9},
               {.name = "seconds", .type = PARAM_NUMBER}, {.name = "flag", .type = PARAM_BOOL},
               {.name = "list", .type = PARAM_STRINGS}, {.name = "map", .type = PARAM_STRING_MAP},
               {.name = "object", .type = PARAM_OBJECT},
               {.name = "records",
                .type = PARAM_RECORDS,
                .fields = PARAMS({.name = "name", .type = PARAM_STRING, .required = true})}),
    .run = run_probe,
};

static int call_tool(struct mcp_request *request, struct error *err)
{
    const struct tool *tool;

    int r = tool_find((const struct tool *const[]){&probe, NULL}, request, &tool, err);
    if (r == 0)
        tool_run(tool, request);
    return r;
}

static const struct mcp_server server = {
    .name = "fuzz",
    .capabilities = "{}",
    .methods = (const struct mcp_method[]){{"tools/call", call_tool, 0}, {0}},
    .message_max = MESSAGE_MAX,
};

static void check_message(struct slice message)
{
    struct slice id = json_member(message, "id"), error = json_member(message, "error");
    struct slice result = json_member(message, "result"), method = json_member(message, "method");

    ensure(json_string_is(json_member(message, "jsonrpc"), "2.0"));
    ensure(!!result.len + !!error.len + !!method.len == 1 && !id.len == !!method.len);
    ensure(!result.len || (json_kind(result) == JSON_OBJECT && mcp_is_id(id)));
    ensure(!error.len || (json_kind(json_member(error, "code")) == JSON_NUMBER &&
                          json_kind(json_member(error, "message")) == JSON_STRING));
}

static uint64_t hash(struct slice bytes)
{
    uint64_t value = 0;

    for (size_t i = 0; i < bytes.len; i++)
        value = (value ^ (uint8_t)bytes.data[i]) * 0x100000001b3;
    return value;
}

/* Replies may come in any order, so this returns a sum over them. */
static uint64_t serve(struct slice input, size_t piece, struct buf *output)
{
    AUTO_STREAM struct stream *stream = fuzz_stream(input, piece, output);
    struct slice line, message;
    struct error err;
    uint64_t sum = 0;

    mcp_serve_lines(stream, &server, NULL);
    ensure(!output->len || slice_ends_with(buf_slice(output), "\n"));
    for (struct slice rest = buf_slice(output); slice_split(&rest, '\n', &line);) {
        ensure(json_check(line, &err) == 0 && !fuzz_has_any(line, "\r"));
        bool batch = json_kind(line) == JSON_ARRAY;

        for (message = line; !batch || json_next(&line, NULL, &message);) {
            check_message(message);
            sum += hash(message);
            if (!batch)
                break;
        }
    }
    return sum;
}

static size_t count_with_id(struct slice lines, struct slice id)
{
    struct slice line;
    size_t count = 0;

    while (slice_split(&lines, '\n', &line))
        count += slice_equal(json_member(line, "id"), id);
    return count;
}

static void every_request_is_answered(struct slice input, struct slice output)
{
    struct slice line;
    struct error err;

    for (struct slice rest = input; slice_split(&rest, '\n', &line);) {
        struct slice id = json_member(line, "id");

        if (line.len <= MESSAGE_MAX && json_check(line, &err) == 0 && mcp_is_id(id) &&
            json_member(line, "method").len)
            ensure(count_with_id(output, id) > 0);
    }
}

static bool may_cancel(struct slice input)
{
    return memmem(input.data, input.len, "requestId", strlen("requestId")) ||
           memmem(input.data, input.len, "\\u00", strlen("\\u00"));
}

static void check_server(struct slice input)
{
    AUTO_BUF struct buf output = {0}, in_pieces = {0};

    uint64_t sum = serve(input, SIZE_MAX, &output);
    uint64_t sum_in_pieces = serve(input, fuzz_piece(input), &in_pieces);
    if (may_cancel(input))
        return;
    ensure(sum == sum_in_pieces);
    every_request_is_answered(input, buf_slice(&output));
}

static void note_progress(const char *message, UNUSED void *context)
{
    ensure(fuzz_is_utf8(slice_of(message)));
}

static void check_client(struct slice input)
{
    AUTO_STREAM struct stream *stream = fuzz_stream(input, fuzz_piece(input), NULL);
    AUTO_BUF struct buf result = {0}, text = {0};
    struct error err = {""};

    if (rpc_call_text(stream, "ping", SLICE_NONE, &(struct rpc_progress){note_progress, NULL},
                      &result, &err) < 0)
        return;
    ensure(json_check(buf_slice(&result), &err) == 0);
    ensure(json_kind(buf_slice(&result)) == JSON_OBJECT);
    ensure(!fuzz_has_any(buf_slice(&result), "\r\n"));
    rpc_tool_result_text(buf_slice(&result), &text);
    ensure(fuzz_is_utf8(buf_slice(&text)));
}

void fuzz(struct slice input)
{
    bool is_reply = slice_eat(&input, "<");

    fuzz_in_fiber(is_reply ? check_client : check_server, input);
}
