/*
 * Each key is taken out of the entry as it is read, so what is left at the end is what the owner
 * must be told was not used.
 */
#include "controller/features/gateway/cli/mcp_entry.h"

#include "controller/base/env_file.h"
#include "controller/base/settings.h"
#include "controller/features/gateway/spec.h"
#include "lib/base/fs.h"

#define UNIMPORTANT_KEYS "name,auth_status,disabled_reason"

/* The first member of `object` that has one of those names, and a value. */
static cJSON *take_from(struct mcp_entry *entry, cJSON *object, const char *names)
{
    cJSON *member;

    cJSON_ArrayForEach(member, object)
        if (member->string && !cJSON_IsNull(member) && settings_list_has(names, member->string))
            break;
    if (member)
        cJSON_AddItemToArray(entry->taken, cJSON_DetachItemViaPointer(object, member));
    return member;
}

static cJSON *take(struct mcp_entry *entry, const char *names)
{
    return take_from(entry, entry->rest, names);
}

/* A new JSON string. Clients pass a number or a boolean on as text. */
static cJSON *expand(struct mcp_entry *entry, enum mcp_place place, const cJSON *value)
{
    const char *key = value->string ?: "an argument";
    AUTO_BUF struct buf text = {0}, out = {0};

    if (cJSON_IsObject(value) || cJSON_IsArray(value) || cJSON_IsNull(value))
        mcp_entry_fail(entry, EINVAL, "%s must be a string", key);
    if (entry->outcome)
        return json_string("");
    if (json_as_bytes(&text, value) == -EINVAL)
        json_print(&text, value);
    mcp_variables_expand(&(struct mcp_template){entry, place, &out}, buf_slice(&text));
    if (entry->outcome)
        entry->outcome = error_wrap(entry->err, entry->outcome, "%s", key);
    return json_text(buf_slice(&out));
}

static void read_text(struct mcp_entry *entry, const cJSON *value, enum mcp_place place,
                      const char *spec_key)
{
    if (!value)
        return;
    AUTO_JSON cJSON *expanded = expand(entry, place, value);
    struct slice text = slice_trim(slice_of(expanded->valuestring));
    if (!text.len)
        mcp_entry_fail(entry, EINVAL, "%s is empty", value->string);
    json_set_text(entry->draft->spec, spec_key, text);
}

static void read_map(struct mcp_entry *entry, const cJSON *map, const char *spec_key)
{
    cJSON *spec = entry->draft->spec;
    const cJSON *each;

    if (map && !cJSON_IsObject(map))
        mcp_entry_fail(entry, EINVAL, "%s must be an object, as in {\"NAME\": \"value\"}",
                       map->string);
    cJSON_ArrayForEach(each, (entry->outcome ? NULL : map)) {
        if (cJSON_IsNull(each)) /* VS Code's way to unset a variable */
            cJSON_DeleteItemFromObjectCaseSensitive(json_get(spec, spec_key), each->string);
        else
            json_set(mcp_spec_map(spec, spec_key), each->string,
                     expand(entry, MCP_PLACE_VALUE, each));
    }
}

static void read_env_file(struct mcp_entry *entry, const cJSON *name)
{
    AUTO_JSON cJSON *written = name ? expand(entry, MCP_PLACE_PATH, name) : NULL, *found = NULL;
    AUTO_BUF struct buf text = BUF_LIMITED(ENV_FILE_MAX);
    const cJSON *each;

    if (entry->outcome || !written || !*written->valuestring)
        return;
    AUTO_FREE char *path = mcp_absolute_path(entry->folder, written->valuestring);
    int r =
        fs_read(path, &text, entry->err) ?: env_file_parse(buf_slice(&text), &found, entry->err);
    if (r < 0)
        entry->outcome = error_wrap(entry->err, r, "envFile");
    cJSON_ArrayForEach(each, found) {
        buf_clear(&text);
        template_add_text(&text, slice_of(json_as_string(each)));
        json_set_text(mcp_spec_map(entry->draft->spec, "env"), each->string, buf_slice(&text));
    }
    mcp_note(entry->notes, "copied the variables of %s", path);
}

/* Codex names a variable where the others write it into the value. */
static void read_named(struct mcp_entry *entry, const char *spec_key, const char *key,
                       const char *prefix, const cJSON *name)
{
    AUTO_BUF struct buf text = {0};

    if (!key || !json_as_string(name)) {
        mcp_entry_fail(entry, EINVAL, "%s must name a variable",
                       name->string ?: "each of env_vars");
        return;
    }
    buf_puts(&text, prefix);
    mcp_variables_add(&(struct mcp_template){entry, MCP_PLACE_VALUE, &text}, name->valuestring);
    json_set_text(mcp_spec_map(entry->draft->spec, spec_key), key, buf_slice(&text));
}

static void read_program(struct mcp_entry *entry, const cJSON *command)
{
    const cJSON *forwarded = take(entry, "env_vars"), *folder = take(entry, "cwd");
    const cJSON *arguments = take(entry, "args"), *each;

    entry->own_env = take(entry, "env");
    cJSON_ArrayForEach(each, forwarded)
        read_named(entry, "env", json_as_string(each), "", each);
    read_text(entry, command, MCP_PLACE_PATH, "command");
    read_text(entry, streq(json_as_string(folder), "") ? NULL : folder, MCP_PLACE_PATH, "dir");
    if (arguments && !cJSON_IsArray(arguments))
        mcp_entry_fail(
            entry, EINVAL,
            "args must be a list with a string for each argument, as in [\"-y\", \"server\"]");
    cJSON_ArrayForEach(each, arguments)
        cJSON_AddItemToArray(mcp_spec_arguments(entry->draft->spec),
                             expand(entry, MCP_PLACE_ARGUMENT, each));
    read_env_file(entry, take(entry, "envFile"));
    read_map(entry, entry->own_env, "env");
}

static void note_unused(struct mcp_entry *entry, const cJSON *object, const char *within)
{
    const cJSON *member;

    cJSON_ArrayForEach(member, object)
        if (member->string && !cJSON_IsNull(member) &&
            !settings_list_has(UNIMPORTANT_KEYS, member->string))
            mcp_note(entry->notes, "not used: %s%s%s", within ?: "", within ? "." : "",
                     member->string);
}

static void read_scopes(struct mcp_entry *entry, const cJSON *scopes)
{
    AUTO_BUF struct buf text = {0};
    const cJSON *scope;

    buf_puts(&text, json_as_string(scopes) ?: "");
    cJSON_ArrayForEach(scope, scopes)
        buf_printf(&text, "%s%s", text.len ? " " : "", json_as_string(scope) ?: "");
    if (text.len)
        json_set_text(entry->draft->spec, "scope", buf_slice(&text));
}

static void read_oauth(struct mcp_entry *entry, cJSON *oauth)
{
    const cJSON *written = take_from(entry, oauth, "clientSecret,client_secret");
    const cJSON *port = take_from(entry, oauth, "callbackPort");

    if (oauth && !cJSON_IsObject(oauth))
        mcp_note(entry->notes, "not used: %s", oauth->string);
    if (port && (!json_is_int(port) || port->valueint < 1 || port->valueint > UINT16_MAX))
        mcp_entry_fail(entry, EINVAL, "callbackPort must be a port number");
    if (port)
        json_set_int(entry->draft->spec, "callbackPort", port->valueint);
    read_scopes(entry, take_from(entry, oauth, "scopes") ?: take(entry, "scopes"));
    read_text(entry, take_from(entry, oauth, "clientId,client_id"), MCP_PLACE_PATH, "clientId");
    AUTO_JSON cJSON *secret = written ? expand(entry, MCP_PLACE_PATH, written) : NULL;
    if (secret)
        values_set(entry->draft->values, SPEC_CLIENT_SECRET, slice_of(secret->valuestring), false);
    note_unused(entry, oauth, oauth ? oauth->string : NULL);
}

static void read_remote(struct mcp_entry *entry, const cJSON *url)
{
    const cJSON *bearer = take(entry, "bearer_token_env_var"), *name;
    const cJSON *named = take(entry, "env_http_headers");

    read_text(entry, url, MCP_PLACE_URL, "url");
    read_map(entry, take(entry, "headers,http_headers"), "headers");
    cJSON_ArrayForEach(name, named)
        read_named(entry, "headers", name->string, "", name);
    if (bearer)
        read_named(entry, "headers", "Authorization", "Bearer ", bearer);
    read_oauth(entry, take(entry, "oauth,auth"));
}

/* A limit that cannot be read must not turn into no limit. */
static void read_tools(struct mcp_entry *entry, const char *names, const char *spec_key)
{
    const cJSON *list = take(entry, names), *each;
    bool readable = !list || cJSON_IsArray(list);

    cJSON_ArrayForEach(each, list)
        readable &= !!json_as_string(each);
    if (!readable)
        mcp_entry_fail(entry, EINVAL, "%s must be a list of tools' names", list->string);
    JSON_SET(entry->draft->spec, {spec_key, cJSON_Duplicate(list, true)});
}

/* Codex, among others, puts how to reach a server in an object of its own. */
static void lift_transport(struct mcp_entry *entry)
{
    cJSON *nested =
        cJSON_IsObject(json_get(entry->rest, "transport")) ? take(entry, "transport") : NULL;
    const cJSON *member;

    cJSON_ArrayForEach(member, nested)
        json_set(entry->rest, member->string, cJSON_Duplicate(member, true));
}

static void read_transport(struct mcp_entry *entry)
{
    const char *type = json_as_string(take(entry, "type,transport,transportType")) ?: "";
    bool is_local = settings_list_has("stdio,local", type);
    const cJSON *url = is_local ? NULL : take(entry, "httpUrl") ?: take(entry, "url,serverUrl");
    const cJSON *command = url ? NULL : take(entry, "command");

    if (settings_list_has("sse", type))
        mcp_entry_fail(entry, ENOTSUP,
                       "it uses the old SSE transport; add its Streamable HTTP URL");
    else if (*type && !is_local && !settings_list_has("*http,remote", type))
        mcp_entry_fail(entry, ENOTSUP,
                       "its type is %.*s, and Berth speaks stdio and Streamable HTTP",
                       SLICE_ARG(slice_of(type)));
    else if (url)
        read_remote(entry, url);
    else if (command)
        read_program(entry, command);
    else
        mcp_entry_fail(entry, EINVAL, "it has %s",
                       is_local ? "no command" : "neither a command nor a url");
}

static void read_switch(struct mcp_entry *entry, const char *key, bool off)
{
    const cJSON *value = take(entry, key);

    if (value && !cJSON_IsBool(value))
        mcp_entry_fail(entry, EINVAL, "%s must be true or false, without quotes", key);
    else if (value && !!cJSON_IsTrue(value) == off)
        mcp_entry_fail(entry, MCP_ESKIPPED, "it is disabled");
}

int mcp_entry_read(struct mcp_entry *entry, const cJSON *server)
{
    AUTO_JSON cJSON *rest = entry->rest = cJSON_Duplicate(server, true);
    AUTO_JSON cJSON *taken = entry->taken = cJSON_CreateArray();
    const char *description = json_as_string(take(entry, "description"));

    if (description)
        json_set_string(entry->draft->spec, "description", description);
    read_switch(entry, "disabled", true);
    read_switch(entry, "enabled", false);
    lift_transport(entry);
    read_transport(entry);
    read_tools(entry, "includeTools,enabled_tools,tools", "includeTools");
    read_tools(entry, "excludeTools,disabled_tools,disabledTools", "excludeTools");
    note_unused(entry, rest, NULL);
    return entry->outcome;
}
