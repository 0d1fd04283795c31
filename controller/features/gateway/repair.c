#include "controller/features/gateway/repair.h"

#include "lib/base/digest.h"
#include "lib/json/rewrite.h"

#define LEGAL LETTERS_AND_DIGITS "_-"
#define HASH_DIGITS 8

char *repair_name(const char *server, const char *name)
{
    AUTO_FREE char *whole = server ? xasprintf("%s__%s", server, name) : xstrdup(name);
    size_t len = strlen(whole);
    char hash[SHA256_HEX_SIZE];

    /* The tool b__c of the server a must not look like the tool c of a__b, nor _c like c of a_. */
    bool unclear = server && (strstr(server, "__") || slice_ends_with(slice_of(server), "_"));
    if (len && len <= REPAIR_NAME_MAX && strspn(whole, LEGAL) == len && !unclear)
        return TAKE_PTR(whole);

    AUTO_FREE char *identity = xasprintf("%s/%s", server ?: "", name);
    digest_sha256_hex(slice_of(identity), hash);
    for (char *c = whole; *(c += strspn(c, LEGAL));)
        *c = '_';
    return xasprintf("%.*s_%.*s", REPAIR_NAME_MAX - HASH_DIGITS - 1, whole, HASH_DIGITS, hash);
}

static void copy_schema(struct buf *out, struct slice schema);

/* An array of schemas, or an object of them. */
static void copy_each(struct buf *out, struct slice container)
{
    bool is_array = json_kind(container) == JSON_ARRAY;
    struct slice key, schema;

    buf_putc(out, is_array ? '[' : '{');
    while (json_next(&container, &key, &schema)) {
        rewrite_begin(out, key);
        copy_schema(out, schema);
    }
    buf_putc(out, is_array ? ']' : '}');
}

/* Goes only where schemas are: a `default` or a `const` may look like one. */
static void copy_schema(struct buf *out, struct slice schema)
{
    static const char *const maps[] = {"properties", "patternProperties", "$defs", "definitions",
                                       NULL};
    static const char *const nested[] = {
        "items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", NULL};
    struct slice cursor = schema, type = json_member(schema, "type"), key, value;

    if (json_kind(schema) != JSON_OBJECT) {
        json_append_line(out, schema);
        return;
    }
    buf_putc(out, '{');
    while (json_next(&cursor, &key, &value)) {
        rewrite_begin(out, key);
        if (json_kind(value) == JSON_OBJECT
                ? rewrite_is_one_of(key, maps)
                : json_kind(value) == JSON_ARRAY && rewrite_is_one_of(key, nested))
            copy_each(out, value);
        else if (rewrite_is_one_of(key, nested))
            copy_schema(out, value);
        else
            json_append_line(out, value);
    }
    if ((json_string_is(type, "array") || rewrite_array_has(type, "array")) &&
        !json_member(schema, "items").len)
        rewrite_add(out, "items", slice_of("{}"));
    buf_putc(out, '}');
}

int repair_schema(struct buf *out, struct slice schema, struct error *err)
{
    struct slice type = json_member(schema, "type");
    AUTO_BUF struct buf flat = {0};

    bool is_choice = json_member(schema, "anyOf").len || json_member(schema, "oneOf").len ||
                     json_member(schema, "allOf").len;
    if (is_choice && !json_member(schema, "properties").len)
        return error_set(err, EINVAL,
                         "the root of its schema is an anyOf, oneOf or allOf, which some clients "
                         "refuse; mcp-exec can still call it");
    if (type.len && !json_string_is(type, "object"))
        return error_set(err, EINVAL, "its arguments are not an object");
    if (type.len && !is_choice) {
        copy_schema(out, schema);
        return 0;
    }

    /* Beside `properties`, a choice only narrows them, and the server still enforces that. */
    buf_puts(&flat, "{\"type\":\"object\"");
    rewrite_copy(&flat, schema, REWRITE_EXCEPT("type", "anyOf", "oneOf", "allOf"));
    buf_putc(&flat, '}');
    copy_schema(out, buf_slice(&flat));
    return 0;
}
