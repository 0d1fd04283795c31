/* The headers in which the modern protocol repeats parts of a request, for proxies to read. */
#include "controller/base/fetch.h"
#include "controller/features/gateway/process/transport.h"
#include "lib/base/digest.h"

#define ANNOTATION "x-mcp-header"
#define HEADER_NAME_MAX 128

static bool is_plain(struct slice value)
{
    for (size_t i = 0; i < value.len; i++)
        if (value.data[i] < ' ' || value.data[i] > '~')
            return false;
    return slice_trim(value).len == value.len &&
           !(slice_starts_with(value, "=?base64?") && slice_ends_with(value, "?="));
}

static void add_header(struct buf *headers, const char *name, struct slice value)
{
    AUTO_BUF struct buf encoded = {0};

    if (!is_plain(value)) {
        buf_puts(&encoded, "=?base64?");
        base64_append(&encoded, value);
        buf_puts(&encoded, "?=");
        value = buf_slice(&encoded);
    }
    fetch_add_header(headers, name, value, IGNORE_ERROR);
}

static bool is_primitive(struct slice type)
{
    struct slice each;

    if (json_kind(type) != JSON_ARRAY)
        return json_string_is(type, "string") || json_string_is(type, "integer") ||
               json_string_is(type, "boolean");
    while (json_next(&type, NULL, &each))
        if (!json_string_is(each, "null") && !is_primitive(each))
            return false;
    return true;
}

static int check_annotation(struct slice schema, bool reachable, cJSON *seen, struct error *err)
{
    struct slice annotation = json_member(schema, ANNOTATION);
    char name[HEADER_NAME_MAX];
    const cJSON *other;

    if (!json_copy_string(annotation, name, sizeof(name)) || !fetch_is_header_name(name))
        return error_set(err, EINVAL, ANNOTATION " %.*s cannot name a header",
                         SLICE_ARG(annotation));
    if (!reachable || !is_primitive(json_member(schema, "type")))
        return error_set(err, EINVAL,
                         ANNOTATION " %s is not on a plain string, integer or boolean property",
                         name);
    cJSON_ArrayForEach(other, seen)
        if (strcasecmp(other->valuestring, name) == 0)
            return error_set(err, EINVAL, ANNOTATION " %s is used twice", name);
    json_append_string(seen, name);
    return 0;
}

/* `reachable`: only `properties` lead here from the root. */
static int check_within(struct slice value, bool reachable, cJSON *seen, struct error *err)
{
    struct slice cursor = value, key, member, property;
    int r = 0;

    if (json_kind(value) != JSON_OBJECT && json_kind(value) != JSON_ARRAY)
        return 0;
    while (r == 0 && json_next(&cursor, &key, &member)) {
        if (json_string_is(key, ANNOTATION))
            r = check_annotation(value, reachable, seen, err);
        else if (!json_string_is(key, "properties"))
            r = check_within(member, false, seen, err);
        else
            while (r == 0 && json_next(&member, NULL, &property))
                r = check_within(property, reachable, seen, err);
    }
    return r;
}

int mirror_check(struct slice schema, struct error *err)
{
    AUTO_JSON cJSON *seen = cJSON_CreateArray();

    return check_within(schema, true, seen, err);
}

static void add_arguments(struct buf *headers, struct slice schema, struct slice arguments)
{
    struct slice properties = json_member(schema, "properties"), key, property;

    while (json_next(&properties, &key, &property)) {
        AUTO_BUF struct buf name = {0}, header = {0}, text = {0};

        json_unquote(&name, key);
        struct slice value = json_member(arguments, buf_string(&name) ?: "");
        enum json_kind kind = json_kind(value);
        if (kind == JSON_OBJECT)
            add_arguments(headers, property, value);
        buf_puts(&header, "Mcp-Param-");
        if ((kind == JSON_STRING || kind == JSON_NUMBER || kind == JSON_BOOL) &&
            json_unquote(&header, json_member(property, ANNOTATION)) == 0)
            add_header(headers, buf_string(&header),
                       json_unquote(&text, value) == 0 ? buf_slice(&text) : value);
    }
}

void mirror_request(struct buf *headers, const struct upstream_call *call)
{
    const char *key = streq(call->method, "resources/read") ? "uri" : "name";
    AUTO_BUF struct buf name = {0};

    add_header(headers, "Mcp-Method", slice_of(call->method));
    if (json_unquote(&name, json_member(call->params, key)) == 0)
        add_header(headers, "Mcp-Name", buf_slice(&name));
    if (mirror_check(call->schema, IGNORE_ERROR) == 0)
        add_arguments(headers, call->schema, json_member(call->params, "arguments"));
}
