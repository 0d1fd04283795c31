/* What derives from a tool's parameters: its listed schema, and the check of its arguments. */
#include "lib/base/suggest.h"
#include "lib/mcp/tool.h"

#include <math.h>

static const struct {
    const char *schema_type;
    const char *in_words;
    int kinds; /* of cJSON */
} types[] = {
    [PARAM_STRING] = {"string", "a string", cJSON_String},
    [PARAM_BYTES] = {"string", "a string", cJSON_String},
    [PARAM_INT] = {"integer", "a whole number", cJSON_Number},
    [PARAM_NUMBER] = {"number", "a number", cJSON_Number},
    [PARAM_BOOL] = {"boolean", "true or false", cJSON_True | cJSON_False},
    [PARAM_STRINGS] = {"array", "an array of strings", cJSON_Array},
    [PARAM_STRING_MAP] = {"object", "an object of strings", cJSON_Object},
    [PARAM_OBJECT] = {"object", "an object", cJSON_Object},
    [PARAM_FILE] = {"object", "an attached file", cJSON_Object},
    [PARAM_RECORDS] = {"array", "an array of objects", cJSON_Array},
};

static cJSON *describe_object(const struct param *params, bool routed);

static cJSON *describe_type(enum param_type type, const char *const *choices)
{
    return JSON_OF({"type", json_string(types[type].schema_type)},
                   {"enum", choices ? json_strings(choices) : NULL});
}

/* ChatGPT takes only this schema. */
static const struct param file_fields[] = {{"download_url", PARAM_STRING, .required = true},
                                           {"file_id", PARAM_STRING, .required = true},
                                           {.name = "mime_type", .type = PARAM_STRING},
                                           {.name = "file_name", .type = PARAM_STRING},
                                           {0}};

static cJSON *describe_param(const struct param *param)
{
    cJSON *schema =
        param->type == PARAM_FILE
            ? describe_object(file_fields, false)
            : describe_type(param->type, param->type == PARAM_STRING ? param->choices : NULL);

    if (param->type == PARAM_STRINGS)
        json_set(schema, "items", describe_type(PARAM_STRING, param->choices));
    if (param->type == PARAM_STRING_MAP)
        json_set(schema, "additionalProperties", describe_type(PARAM_STRING, NULL));
    if (param->type == PARAM_RECORDS)
        json_set(schema, "items", describe_object(param->fields, false));
    if (param->max > 0) {
        cJSON_AddNumberToObject(schema, "minimum", param->min);
        cJSON_AddNumberToObject(schema, "maximum", param->max);
    }
    if (param->description)
        json_set_string(schema, "description", param->description);
    return schema;
}

static cJSON *describe_object(const struct param *params, bool routed)
{
    cJSON *schema = describe_type(PARAM_OBJECT, NULL);
    cJSON *properties = cJSON_AddObjectToObject(schema, "properties");
    AUTO_JSON cJSON *required = cJSON_CreateArray();

    for (const struct param *param = params; param && param->name; param++) {
        if (param->unlisted || (param->routing && !routed))
            continue;
        json_set(properties, param->name, describe_param(param));
        if (param->required)
            json_append_string(required, param->name);
    }
    if (required->child)
        json_set(schema, "required", TAKE_PTR(required));
    return schema;
}

static cJSON *describe_meta(const struct param *params)
{
    AUTO_JSON cJSON *files = cJSON_CreateArray();

    for (const struct param *param = params; param && param->name; param++)
        if (param->type == PARAM_FILE)
            json_append_string(files, param->name);
    return files->child ? JSON_OF({"openai/fileParams", TAKE_PTR(files)}) : NULL;
}

cJSON *tool_describe(const struct tool *tool, bool routed)
{
    cJSON *hints = JSON_OF({"readOnlyHint", json_bool(tool->hints & TOOL_READ_ONLY)},
                           {"destructiveHint", json_bool(tool->hints & TOOL_DESTRUCTIVE)},
                           {"idempotentHint", json_bool(tool->hints & TOOL_IDEMPOTENT)},
                           {"openWorldHint", json_bool(tool->hints & TOOL_OPEN_WORLD)});

    return JSON_OF({"name", json_string(tool->name)},
                   {"description", json_string(tool->description)},
                   {"inputSchema", describe_object(tool->params, routed)}, {"annotations", hints},
                   {"_meta", describe_meta(tool->params)});
}

/* Models write "30" for 30, and 30 for "30". Returns the value that `parent` now holds. */
static cJSON *coerce(cJSON *parent, cJSON *value, int kinds)
{
    AUTO_JSON cJSON *meant = NULL;
    AUTO_BUF struct buf text = {0};

    if (value->type & kinds)
        return value;
    if (json_as_string(value))
        json_parse(slice_of(value->valuestring), &meant, IGNORE_ERROR);
    else if ((cJSON_IsNumber(value) || cJSON_IsBool(value)) && json_print(&text, value) == 0)
        meant = json_text(buf_slice(&text));
    if (!meant || !(meant->type & kinds))
        return NULL;

    meant->string = TAKE_PTR(value->string);
    cJSON_ReplaceItemViaPointer(parent, value, meant);
    return TAKE_PTR(meant);
}

static int check_string(const struct param *param, const cJSON *value, struct error *err)
{
    AUTO_BUF struct buf allowed = {0};
    const char *text = json_as_string(value);

    if (!text)
        return error_set(err, EINVAL, "%s cannot hold a NUL character (\\u0000)", param->name);
    if (!param->choices)
        return 0;
    for (const char *const *choice = param->choices; *choice; choice++) {
        if (streq(*choice, text))
            return 0;
        buf_printf(&allowed, "%s%s", allowed.len ? ", " : "", *choice);
    }
    return error_set(err, EINVAL, "%s cannot be \"%.*s\"; choose from: %s", param->name,
                     SLICE_ARG(slice_of(text)), buf_string(&allowed));
}

static int wrong_type(const struct param *param, struct error *err)
{
    return error_set(err, EINVAL, "%s must be %s", param->name, types[param->type].in_words);
}

static int check_number(const struct param *param, const cJSON *value, struct error *err)
{
    double number = value->valuedouble;

    if (param->type == PARAM_INT ? !json_is_int(value) : !isfinite(number))
        return wrong_type(param, err);
    if (param->max > 0 && (number < param->min || number > param->max))
        return error_set(err, ERANGE, "%s must be from %.15g to %.15g", param->name, param->min,
                         param->max);
    if (number < param->min)
        return error_set(err, ERANGE, "%s must be at least %.15g", param->name, param->min);
    return 0;
}

static int check_items(const struct param *param, cJSON *container, struct error *err)
{
    bool records = param->type == PARAM_RECORDS;

    for (cJSON *item = container->child; item; item = item->next) {
        if (!(item = coerce(container, item, records ? cJSON_Object : cJSON_String)))
            return wrong_type(param, err);
        if (records && tool_check_args(param->fields, item, err) < 0)
            return error_wrap(err, EINVAL, "in %s", param->name);
        if (!records && check_string(param, item, err) < 0)
            return -EINVAL;
    }
    return 0;
}

static int check_param(const struct param *param, cJSON *args, struct error *err)
{
    cJSON *value = json_get(args, param->name);
    bool blank = param->type != PARAM_BYTES && streq(json_as_string(value), "");

    if (!value || blank) {
        cJSON_DeleteItemFromObjectCaseSensitive(args, param->name);
        return param->required ? error_set(err, EINVAL, "%s is required", param->name) : 0;
    }
    if (!(value = coerce(args, value, types[param->type].kinds)))
        return wrong_type(param, err);

    switch (param->type) {
    case PARAM_STRING:
        return check_string(param, value, err);
    case PARAM_INT:
    case PARAM_NUMBER:
        return check_number(param, value, err);
    case PARAM_STRINGS:
    case PARAM_STRING_MAP:
    case PARAM_RECORDS:
        return check_items(param, value, err);
    default:
        return 0;
    }
}

static int check_known(const struct param *params, const char *name, struct error *err)
{
    struct suggestion nearest = {.wanted = name};
    AUTO_BUF struct buf names = {0};

    for (const struct param *param = params; param && param->name; param++)
        if (streq(param->name, name))
            return 0;
    for (const struct param *param = params; param && param->name; param++) {
        if (param->unlisted)
            continue;
        suggest_offer(&nearest, param->name);
        buf_printf(&names, "%s%s", names.len ? ", " : "", param->name);
    }
    if (!nearest.is_close)
        return error_set(err, EINVAL, "unknown argument \"%.*s\"; this tool takes %s",
                         SLICE_ARG(slice_of(name)), names.len ? buf_string(&names) : "none");
    return error_set(err, EINVAL, "unknown argument \"%.*s\"; did you mean \"%s\"?",
                     SLICE_ARG(slice_of(name)), nearest.best);
}

int tool_check_args(const struct param *params, cJSON *args, struct error *err)
{
    int r = 0;

    for (cJSON *member = args->child, *next; member && r == 0; member = next) {
        next = member->next;
        if (cJSON_IsNull(member))
            cJSON_Delete(cJSON_DetachItemViaPointer(args, member));
        else
            r = check_known(params, member->string, err);
    }
    for (const struct param *param = params; param && param->name && r == 0; param++)
        r = check_param(param, args, err);
    return r;
}
