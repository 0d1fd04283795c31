/*
 * One server in an MCP client's configuration. Each key is taken out of the entry as it is read,
 * so what is left at the end is what the owner must be told was not used.
 */
#include "controller/base/env_file.h"
#include "controller/base/settings.h"
#include "controller/features/gateway/cli/mcp.h"
#include "controller/features/gateway/cli/mcp_variables.h"
#include "controller/features/gateway/spec.h"
#include "controller/features/gateway/values.h"
#include "lib/base/fs.h"

#define UNIMPORTANT_KEYS "name,auth_status,disabled_reason"

struct reading {
    cJSON *entry, *spec;
    cJSON *taken; /* keeps what has left `entry` */
    struct mcp_variables *variables;
    const char *folder; /* of a relative envFile */
};

/* The first member of `object` that has one of those names, and a value. */
static cJSON *take_from(const struct reading *reading, cJSON *object, const char *names)
{
    cJSON *member;

    cJSON_ArrayForEach(member, object)
        if (member->string && !cJSON_IsNull(member) && settings_list_has(names, member->string))
            break;
    if (member)
        cJSON_AddItemToArray(reading->taken, cJSON_DetachItemViaPointer(object, member));
    return member;
}

static cJSON *take(const struct reading *reading, const char *names)
{
    return take_from(reading, reading->entry, names);
}

/* Clients pass a number or a boolean on as text. */
static int expand(const struct reading *reading, const char *key, enum mcp_place place,
                  const cJSON *value, struct buf *out, struct error *err)
{
    AUTO_BUF struct buf text = {0};

    if (cJSON_IsObject(value) || cJSON_IsArray(value) || cJSON_IsNull(value))
        return error_set(err, EINVAL, "%s must be a string", key);
    if (json_as_bytes(&text, value) == -EINVAL)
        json_print(&text, value);
    int r = mcp_variables_expand(reading->variables, place, buf_slice(&text), out, err);
    return r < 0 ? error_wrap(err, r, "%s", key) : 0;
}

static int read_text(const struct reading *reading, const cJSON *value, enum mcp_place place,
                     const char *spec_key, struct error *err)
{
    AUTO_BUF struct buf text = {0};

    int r = value ? expand(reading, value->string, place, value, &text, err) : 0;
    if (value && r == 0 && !slice_trim(buf_slice(&text)).len)
        return error_set(err, EINVAL, "%s is empty", value->string);
    if (value && r == 0)
        json_set_text(reading->spec, spec_key, slice_trim(buf_slice(&text)));
    return r;
}

static int read_map(const struct reading *reading, const cJSON *map, const char *spec_key,
                    struct error *err)
{
    const cJSON *member;

    if (map && !cJSON_IsObject(map))
        return error_set(err, EINVAL, "%s must be an object, as in {\"NAME\": \"value\"}",
                         map->string);
    cJSON_ArrayForEach(member, map) {
        AUTO_BUF struct buf text = {0};

        if (cJSON_IsNull(member)) { /* VS Code's way to unset a variable */
            cJSON_DeleteItemFromObjectCaseSensitive(json_get(reading->spec, spec_key),
                                                    member->string);
            continue;
        }
        int r = expand(reading, member->string, MCP_PLACE_VALUE, member, &text, err);
        if (r < 0)
            return r;
        json_set_text(mcp_spec_map(reading->spec, spec_key), member->string, buf_slice(&text));
    }
    return 0;
}

static int read_arguments(const struct reading *reading, const cJSON *list, struct error *err)
{
    const cJSON *each;

    if (list && !cJSON_IsArray(list))
        return error_set(err, EINVAL,
                         "args must be a list with a string for each argument, as in [\"-y\", "
                         "\"server\"]");
    cJSON_ArrayForEach(each, list) {
        AUTO_BUF struct buf text = {0};

        int r = expand(reading, "an argument", MCP_PLACE_ARGUMENT, each, &text, err);
        if (r < 0)
            return r;
        json_append_string(mcp_spec_arguments(reading->spec), buf_string(&text));
    }
    return 0;
}

static int read_env_file(const struct reading *reading, const cJSON *name, struct error *err)
{
    AUTO_BUF struct buf written = {0}, text = BUF_LIMITED(ENV_FILE_MAX);
    AUTO_JSON cJSON *found = NULL;
    const cJSON *each;

    int r = name ? expand(reading, "envFile", MCP_PLACE_PATH, name, &written, err) : 0;
    if (r < 0 || !written.len)
        return r;
    AUTO_FREE char *path = mcp_absolute_path(reading->folder, buf_string(&written));
    if ((r = fs_read(path, &text, err) ?: env_file_parse(buf_slice(&text), &found, err)) < 0)
        return error_wrap(err, r, "envFile");
    cJSON_ArrayForEach(each, found) {
        buf_clear(&text);
        template_add_text(&text, slice_of(json_as_string(each)));
        json_set_text(mcp_spec_map(reading->spec, "env"), each->string, buf_slice(&text));
    }
    mcp_note(reading->variables->notes, "copied the variables of %s", path);
    return 0;
}

/* Codex names a variable where the others write it into the value. */
static int read_named(const struct reading *reading, const char *spec_key, const char *key,
                      const char *prefix, const cJSON *name, struct error *err)
{
    AUTO_BUF struct buf text = {0};

    if (!key || !json_as_string(name))
        return error_set(err, EINVAL, "%s must name a variable",
                         name->string ?: "each of env_vars");
    buf_puts(&text, prefix);
    int r = mcp_variables_add(reading->variables, MCP_PLACE_VALUE, name->valuestring, &text, err);
    if (r == 0)
        json_set_text(mcp_spec_map(reading->spec, spec_key), key, buf_slice(&text));
    return r;
}

static int read_program(const struct reading *reading, const cJSON *command, struct error *err)
{
    const cJSON *env = take(reading, "env"), *forwarded = take(reading, "env_vars"), *name;
    const cJSON *folder = take(reading, "cwd");
    int r = 0;

    reading->variables->own_env = env;
    cJSON_ArrayForEach(name, forwarded)
        r = r ?: read_named(reading, "env", json_as_string(name), "", name, err);
    r = r ?: read_text(reading, command, MCP_PLACE_PATH, "command", err);
    r = r
            ?: read_text(reading, streq(json_as_string(folder), "") ? NULL : folder, MCP_PLACE_PATH,
                         "dir", err);
    r = r ?: read_arguments(reading, take(reading, "args"), err);
    r = r ?: read_env_file(reading, take(reading, "envFile"), err);
    r = r ?: read_map(reading, env, "env", err);
    reading->variables->own_env = NULL;
    return r;
}

static void note_unused(const struct reading *reading, const cJSON *object, const char *within)
{
    const cJSON *member;

    cJSON_ArrayForEach(member, object)
        if (member->string && !cJSON_IsNull(member) &&
            !settings_list_has(UNIMPORTANT_KEYS, member->string))
            mcp_note(reading->variables->notes, "not used: %s%s%s", within ?: "", within ? "." : "",
                     member->string);
}

static void read_scopes(const struct reading *reading, const cJSON *scopes)
{
    AUTO_BUF struct buf text = {0};
    const cJSON *scope;

    buf_puts(&text, json_as_string(scopes) ?: "");
    cJSON_ArrayForEach(scope, scopes)
        buf_printf(&text, "%s%s", text.len ? " " : "", json_as_string(scope) ?: "");
    if (text.len)
        json_set_text(reading->spec, "scope", buf_slice(&text));
}

static int read_oauth(const struct reading *reading, struct error *err)
{
    cJSON *oauth = take(reading, "oauth,auth");
    const cJSON *secret = take_from(reading, oauth, "clientSecret,client_secret");
    const cJSON *port = take_from(reading, oauth, "callbackPort");
    AUTO_BUF struct buf text = {0};

    if (oauth && !cJSON_IsObject(oauth))
        mcp_note(reading->variables->notes, "not used: %s", oauth->string);
    if (port && (!json_is_int(port) || port->valueint < 1 || port->valueint > UINT16_MAX))
        return error_set(err, EINVAL, "callbackPort must be a port number");
    if (port)
        json_set_int(reading->spec, "callbackPort", port->valueint);
    read_scopes(reading, take_from(reading, oauth, "scopes") ?: take(reading, "scopes"));
    int r = read_text(reading, take_from(reading, oauth, "clientId,client_id"), MCP_PLACE_PATH,
                      "clientId", err);
    if (r == 0 && secret &&
        (r = expand(reading, secret->string, MCP_PLACE_PATH, secret, &text, err)) == 0)
        values_set(reading->variables->values, SPEC_CLIENT_SECRET, buf_slice(&text), false);
    note_unused(reading, oauth, oauth ? oauth->string : NULL);
    return r;
}

static int read_remote(const struct reading *reading, const cJSON *url, struct error *err)
{
    const cJSON *bearer = take(reading, "bearer_token_env_var"), *name;
    const cJSON *named = take(reading, "env_http_headers");

    int r = read_text(reading, url, MCP_PLACE_URL, "url", err)
                ?: read_map(reading, take(reading, "headers,http_headers"), "headers", err);
    cJSON_ArrayForEach(name, named)
        r = r ?: read_named(reading, "headers", name->string, "", name, err);
    if (r == 0 && bearer)
        r = read_named(reading, "headers", "Authorization", "Bearer ", bearer, err);
    return r ?: read_oauth(reading, err);
}

/* A limit that cannot be read must not turn into no limit. */
static int read_tools(const struct reading *reading, const cJSON *list, const char *spec_key,
                      struct error *err)
{
    bool readable = cJSON_IsArray(list);
    const cJSON *each;

    if (!list)
        return 0;
    cJSON_ArrayForEach(each, list)
        readable &= !!json_as_string(each);
    if (!readable)
        return error_set(err, EINVAL, "%s must be a list of tools' names", list->string);
    json_set(reading->spec, spec_key, cJSON_Duplicate(list, true));
    return 0;
}

/* Codex, among others, puts how to reach a server in an object of its own. */
static void lift_transport(const struct reading *reading)
{
    cJSON *nested =
        cJSON_IsObject(json_get(reading->entry, "transport")) ? take(reading, "transport") : NULL;
    const cJSON *member;

    cJSON_ArrayForEach(member, nested)
        json_set(reading->entry, member->string, cJSON_Duplicate(member, true));
}

static int read_transport(const struct reading *reading, struct error *err)
{
    lift_transport(reading);
    const char *type = json_as_string(take(reading, "type,transport,transportType")) ?: "";
    bool is_local = settings_list_has("stdio,local", type);
    const cJSON *url = is_local ? NULL : take(reading, "httpUrl") ?: take(reading, "url,serverUrl");
    const cJSON *command = url ? NULL : take(reading, "command");

    if (settings_list_has("sse", type))
        return error_set(err, ENOTSUP,
                         "it uses the old SSE transport; add its Streamable HTTP URL");
    if (*type && !is_local && !settings_list_has("*http,remote", type))
        return error_set(err, ENOTSUP,
                         "its type is %.*s, and Berth speaks stdio and Streamable HTTP",
                         SLICE_ARG(slice_of(type)));
    if (!url && !command)
        return error_set(err, EINVAL, "it has %s",
                         is_local ? "no command" : "neither a command nor a url");
    return url ? read_remote(reading, url, err) : read_program(reading, command, err);
}

static int read_switch(const struct reading *reading, const char *key, bool off, struct error *err)
{
    const cJSON *value = take(reading, key);

    if (value && !cJSON_IsBool(value))
        return error_set(err, EINVAL, "%s must be true or false, without quotes", key);
    if (value && !!cJSON_IsTrue(value) == off)
        return error_set(err, MCP_ESKIPPED, "it is disabled");
    return 0;
}

int mcp_read_entry(const cJSON *entry, const char *folder, struct mcp_variables *variables,
                   cJSON *spec, struct error *err)
{
    AUTO_JSON cJSON *rest = cJSON_Duplicate(entry, true), *taken = cJSON_CreateArray();
    const struct reading reading = {rest, spec, taken, variables, folder};
    const char *description = json_as_string(take(&reading, "description"));

    if (description)
        json_set_string(spec, "description", description);
    int r = read_switch(&reading, "disabled", true, err)
                ?: read_switch(&reading, "enabled", false, err);
    r = r ?: read_transport(&reading, err);
    r = r
            ?: read_tools(&reading, take(&reading, "includeTools,enabled_tools,tools"),
                          "includeTools", err);
    r = r
            ?: read_tools(&reading, take(&reading, "excludeTools,disabled_tools,disabledTools"),
                          "excludeTools", err);
    if (r == 0)
        note_unused(&reading, rest, NULL);
    return r;
}
