#include "lib/mcp/tool.h"

#include "lib/base/digest.h"
#include "lib/base/suggest.h"

#include <assert.h>

#define PARAMS_MAX 32
#define NUMBER_TEXT_MAX 64
#define IGNORED_NAMES_MAX 1024

int tool_find(const struct tool *const *table, struct mcp_request *request,
              const struct tool **tool, struct error *err)
{
    char name[MCP_NAME_MAX];
    struct suggestion nearest = {.wanted = name};

    if (!json_copy_string(json_member(request->params, "name"), name, sizeof(name)))
        return mcp_fail(request, MCP_INVALID_PARAMS, err, "params.name must be a tool's name");
    for (size_t i = 0; table[i]; i++) {
        if (streq(table[i]->name, name)) {
            *tool = table[i];
            return 0;
        }
    }
    for (size_t i = 0; table[i]; i++)
        if (!table[i]->unlisted)
            suggest_offer(&nearest, table[i]->name);
    if (!nearest.is_close)
        return mcp_fail(request, MCP_INVALID_PARAMS, err,
                        "unknown tool \"%s\"; tools/list has them all", name);
    return mcp_fail(request, MCP_INVALID_PARAMS, err, "unknown tool \"%s\"; did you mean \"%s\"?",
                    name, nearest.best);
}

double tool_peek_number(struct slice arguments, const char *name, double fallback)
{
    struct slice value = json_member(arguments, name);
    char text[NUMBER_TEXT_MAX], *end;

    if (!json_copy_string(value, text, sizeof(text)) && !slice_copy(value, text, sizeof(text)))
        return fallback;
    double number = strtod(text, &end);
    return *text && !*end && number >= 0 ? number : fallback;
}

int64_t tool_wait_ms(const struct mcp_request *request, int64_t wanted_ms)
{
    double whole = (double)MAX(wanted_ms, TOOL_WAIT_SECONDS * 1000);
    double left = whole - tool_peek_number(request->meta, TOOL_SPENT_KEY, 0);

    return MIN(wanted_ms, (int64_t)MAX(left, TOOL_WAIT_LEFT_MIN_MS));
}

/* A name that the descriptor lacks is a mistake in the handler, and would read as absent. */
static size_t param_index(const struct call *call, const char *name)
{
    size_t index = 0;

    for (; !streq(call->tool->params[index].name, name); index++)
        assert(call->tool->params[index].name && index + 1 < PARAMS_MAX);
    return index;
}

bool arg_given(const struct call *call, const char *name)
{
    param_index(call, name);
    return json_get(call->args, name);
}

const char *arg_string(const struct call *call, const char *name)
{
    return arg_given(call, name) ? json_get_string(call->args, name) : NULL;
}

struct slice arg_bytes(const struct call *call, const char *name)
{
    struct buf *bytes = &call->byte_args[param_index(call, name)];
    const cJSON *value = json_get(call->args, name);

    if (!value || json_as_string(value))
        return slice_of(json_as_string(value));
    if (!bytes->len)
        json_as_bytes(bytes, value);
    return buf_slice(bytes);
}

int64_t arg_int(const struct call *call, const char *name, int64_t fallback)
{
    return arg_given(call, name) ? json_get_int(call->args, name, fallback) : fallback;
}

double arg_number(const struct call *call, const char *name, double fallback)
{
    return arg_given(call, name) ? json_get_number(call->args, name, fallback) : fallback;
}

bool arg_bool(const struct call *call, const char *name)
{
    return arg_given(call, name) && json_get_bool(call->args, name, false);
}

void call_set_result(struct call *call, cJSON *result)
{
    cJSON_Delete(call->result);
    call->result = result;
}

void call_add_text(struct call *call, struct slice text)
{
    JSON_SET(json_append_object(call->blocks), {"type", json_string("text")},
             {"text", json_text(text)});
}

void call_add_image(struct call *call, const char *mime_type, struct slice bytes)
{
    AUTO_BUF struct buf data = {0};

    base64_append(&data, bytes);
    JSON_SET(json_append_object(call->blocks), {"type", json_string("image")},
             {"data", json_text(buf_slice(&data))}, {"mimeType", json_string(mime_type)});
}

/* `result` is NULL when the blocks stand alone. */
static int format_reply(struct mcp_request *request, const cJSON *result, const cJSON *blocks,
                        bool failed)
{
    struct buf *out = &request->result;
    AUTO_BUF struct buf text = {0};
    const cJSON *block;

    buf_clear(out);
    buf_puts(out, "{\"content\":[");
    if (result) {
        if (json_print(&text, result) < 0)
            return -ENOBUFS;
        buf_puts(out, "{\"type\":\"text\",\"text\":");
        json_quote(out, buf_slice(&text));
        buf_putc(out, '}');
    }
    cJSON_ArrayForEach(block, blocks) {
        if (result || block != blocks->child)
            buf_putc(out, ',');
        json_print(out, block);
    }
    return buf_puts(out, failed ? "]" TOOL_FAILED_ENDING : "]}");
}

bool tool_has_failed(const struct mcp_request *request)
{
    return slice_ends_with(buf_slice(&request->result), TOOL_FAILED_ENDING);
}

static void add_notice(struct call *call, struct buf *ignored, bool in_result)
{
    AUTO_BUF struct buf notice = {0};

    json_unquote(&notice, json_member(call->request->meta, TOOL_NOTICE_KEY));
    if (ignored->len)
        buf_printf(&notice, "%sIgnored %s, which this tool does not take.", notice.len ? " " : "",
                   buf_string(ignored));
    if (!notice.len)
        return;
    if (in_result && cJSON_IsObject(call->result) && !json_get(call->result, "notice"))
        json_set_text(call->result, "notice", buf_slice(&notice));
    else
        call_add_text(call, buf_slice(&notice));
}

void tool_reply(struct mcp_request *request, const cJSON *result)
{
    format_reply(request, result, NULL, false);
}

void tool_refuse(struct mcp_request *request, const char *message)
{
    AUTO_JSON cJSON *result = JSON_OF({"error", json_string(message)});

    format_reply(request, result, NULL, true);
}

static int parse_args(struct call *call, struct buf *ignored, struct error *err)
{
    struct slice text = json_member(call->request->params, "arguments");

    if (json_kind(text) == JSON_ABSENT || json_kind(text) == JSON_NULL)
        text = slice_of("{}");
    if (json_kind(text) != JSON_OBJECT)
        return error_set(err, EINVAL, "arguments must be an object");
    int r = json_parse(text, &call->args, err);
    if (r < 0)
        return r;
    tool_drop_extras(call->tool, call->args, ignored);
    return tool_check_args(call->tool->params, call->args, err);
}

static void answer(struct call *call)
{
    AUTO_BUF struct buf ignored = BUF_LIMITED(IGNORED_NAMES_MAX);
    struct error err = {""};

    int r = parse_args(call, &ignored, &err) ?: call->tool->run(call, &err);
    if (r >= 0 && call->request->result.len)
        return;
    if (r < 0) {
        call_set_result(call, cJSON_CreateObject());
        if (!call->blocks->child)
            json_set_string(call->result, "error", *err.message ? err.message : strerror(-r));
    }

    bool has_result = call->result->child || !call->blocks->child;
    add_notice(call, &ignored, has_result);
    if (format_reply(call->request, has_result ? call->result : NULL, call->blocks, r < 0) < 0) {
        error_format(&err, 0, "the result is larger than the limit of %zu MiB; ask for less",
                     MCP_MESSAGE_MAX / MIB);
        tool_refuse(call->request, err.message);
    }
}

void tool_run(const struct tool *tool, struct mcp_request *request)
{
    struct buf byte_args[PARAMS_MAX] = {0};
    struct call call = {tool, request, .result = cJSON_CreateObject(),
                        .blocks = cJSON_CreateArray(), .byte_args = byte_args};

    answer(&call);
    for (size_t i = 0; i < PARAMS_MAX; i++)
        buf_free(&byte_args[i]);
    cJSON_Delete(call.blocks);
    cJSON_Delete(call.result);
    cJSON_Delete(call.args);
}
