/* The mcp-* tools: the same inside a workstation, where the workspace is implied, and outside. */
#include "controller/auth/principal.h"
#include "controller/features/gateway/catalog.h"
#include "controller/features/gateway/gateway.h"
#include "controller/workspace/lifecycle.h"
#include "lib/base/escape.h"
#include "lib/base/utf8.h"
#include "lib/json/rewrite.h"

#define GROUP "gateway"
#define FIND_LIMIT 10
#define QUERY_WORDS_MAX 32
#define CONFIG_VALUE_MAX (4 * KIB)
#define OVERVIEW_BYTES (20 * KIB) /* past this, mcp-tools leaves the schemas out */
#define SUMMARY_BYTES 120

static const struct tool *const all_tools[] = {
    &gateway_find_tool,  &gateway_add_tool,  &gateway_config_set_tool,
    &gateway_tools_tool, &gateway_exec_tool, NULL,
};
static const struct tool *const static_tools[] = {&gateway_tools_tool, &gateway_exec_tool, NULL};

const struct tool *const *gateway_tools_for(const struct workspace *workspace)
{
    return !workspace || GATEWAY_PART(workspace)->static_servers ? static_tools : all_tools;
}

const struct tool *gateway_tool_named(const char *name)
{
    const struct tool *const *tool = all_tools;

    while (*tool && !streq((*tool)->name, name))
        tool++;
    return *tool;
}

/* Servers run on the host, so a stopped workspace is left stopped. */
static int find_workspace(struct call *call, struct workspace **workspace, struct error *err)
{
    int r = workspace_of_call(call, WORKSPACE_MAKE_DEFAULT, workspace, err);

    if (r == 0 && (*workspace)->record.kind == KIND_SANDBOX)
        return error_set(err, EPERM, "a sandbox has no MCP servers; name a workspace");
    if (r == 0 && (*workspace)->stage != STAGE_ESTABLISHED && !(*workspace)->link.up)
        r = workspace_wake(*workspace, call->request, err);
    if (r < 0 || !GATEWAY_PART(*workspace)->static_servers || call->tool == &gateway_tools_tool ||
        call->tool == &gateway_exec_tool)
        return r;
    return error_set(err, EPERM,
                     "the MCP servers of %s were fixed when it was created; mcp-tools shows them",
                     (*workspace)->record.name);
}

/* Each word of the query counts twice in the name and once in the description. */
static int relevance(const struct registration *registration, const char *query)
{
    const char *description = json_get_string(registration->spec, "description") ?: "";
    struct slice rest = slice_trim(slice_of(query)), word;
    int score = !rest.len || slice_is(rest, "*");

    for (int count = 0; count < QUERY_WORDS_MAX && slice_split(&rest, ' ', &word); count++) {
        AUTO_FREE char *text = slice_to_string(word);

        if (word.len)
            score += 2 * !!strcasestr(registration->name, text) + !!strcasestr(description, text);
    }
    return score;
}

/* The endpoint and the templates are the owner's business. */
static void describe_server(cJSON *entry, const struct registration *registration,
                            const char *workspace_id)
{
    const struct attachment *attachment = attachment_find(workspace_id, registration->name);
    bool attached = attachment && attachment->loaded && !attachment_lacks_consent(attachment);

    JSON_SET(entry, {"name", json_string(registration->name)},
             {"description", json_string(json_get_string(registration->spec, "description") ?: "")},
             {"attached", json_bool(attached)},
             {"needsOwner", !attached && consent_needed(registration) ? json_bool(true) : NULL},
             {"config", cJSON_Duplicate(json_get(registration->spec, "config"), true)});
}

static int run_find(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    const char *query = arg_string(call, "query");
    int64_t room = arg_int(call, "limit", FIND_LIMIT);
    const struct registration *registration;
    int best = 0, count = 0;

    int r = find_workspace(call, &workspace, err);
    if (r < 0)
        return r;
    REGISTRATIONS(registration) {
        best = MAX(best, relevance(registration, query));
        count++;
    }
    cJSON *servers = cJSON_AddArrayToObject(call->result, "servers");
    for (int score = best; score > 0; score--)
        REGISTRATIONS(registration)
            if (relevance(registration, query) == score && room-- > 0)
                describe_server(json_append_object(servers), registration, workspace->record.id);
    if (room < 0)
        json_set_format(call->result, "notice", "%lld more match; raise `limit`.",
                        (long long)-room);
    if (!best)
        json_set_format(call->result, "notice", "None of the %d registered servers matches. %s",
                        count,
                        count ? "The query * lists them all."
                              : "The owner registers one with `berth mcp add`.");
    return 0;
}

const struct tool gateway_find_tool = {
    .name = "mcp-find",
    .group = GROUP,
    .access = TOOL_FOR_WORKSTATIONS_TOO,
    .description = "Search the MCP servers that the owner has registered, to attach with mcp-add.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT,
    .params = PARAMS({"query", PARAM_STRING, "Keywords, or * for all.", .required = true},
                     {"limit", PARAM_INT, .min = 1, .max = 1000}, PARAM_WORKSPACE_ID),
    .run = run_find,
};

static const char *problem_of(const struct attachment *attachment)
{
    const struct listing *list = &attachment->lists[LISTING_TOOLS];

    return list->loading ? "it is still starting; ask again soon" : list->problem;
}

static void mark_if_cut(cJSON *object, const struct listing *listing)
{
    if (listing->cut)
        json_set_format(object, "notice",
                        "Only its first %zu tools are kept. The owner can choose "
                        "them with `berth mcp load --tools`.",
                        listing->count);
}

static int run_add(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    struct attachment_change change = {.load = true, .by_owner = principal_is_owner(call->request)};
    const char *server = arg_string(call, "name");

    int r = find_workspace(call, &workspace, err)
                ?: attachment_change(workspace->record.id, server, &change, err);
    if (r < 0)
        return r;
    catalog_refresh(workspace->record.id, server, LISTING_TOOLS, CATALOG_CALL_TIMEOUT_MS);

    const struct attachment *attachment = attachment_find(workspace->record.id, server);
    if (!attachment || !attachment->loaded)
        return error_set(err, ECANCELED, "the owner has just taken %s away", server);
    if (problem_of(attachment))
        return error_set(err, EHOSTDOWN, "%s is attached, but cannot be used yet: %s", server,
                         problem_of(attachment));

    const struct listing *listing = &attachment->lists[LISTING_TOOLS];
    json_set_string(call->result, "attached", server);
    cJSON *names = cJSON_AddArrayToObject(call->result, "tools");
    for (const struct listing_entry *entry = listing->first; entry; entry = entry->next)
        json_append_string(names, catalog_name(entry));
    mark_if_cut(call->result, listing);
    return 0;
}

const struct tool gateway_add_tool = {
    .name = "mcp-add",
    .group = GROUP,
    .access = TOOL_FOR_WORKSTATIONS_TOO,
    .description = "Attach a registered MCP server to the workspace, and name its tools. Programs "
                   "there also reach them at $MCP_GATEWAY_URL.",
    .hints = TOOL_IDEMPOTENT | TOOL_OPEN_WORLD,
    .params = PARAMS({"name", PARAM_STRING, .required = true}, PARAM_WORKSPACE_ID),
    .run = run_add,
};

/* A value may become an argument of a program on the host, where it must not pass for an option. */
static int check_config(const struct registration *registration, const cJSON *config,
                        struct error *err)
{
    const cJSON *declared = json_get(registration->spec, "config"), *value;
    AUTO_BUF struct buf names = {0};

    cJSON_ArrayForEach(value, declared)
        buf_printf(&names, "%s%s", names.len ? ", " : "", value->string);
    cJSON_ArrayForEach(value, config) {
        const char *text = json_as_string(value);

        if (!json_get(declared, value->string))
            return error_set(err, EPERM,
                             "%s declares no value \"%.*s\" (it has: %s); only the owner sets "
                             "secrets, with `berth secret set`",
                             registration->name, SLICE_ARG(slice_of(value->string)),
                             names.len ? buf_string(&names) : "none");
        if (!text || text[escape_plain_prefix(slice_of(text))] || strlen(text) > CONFIG_VALUE_MAX ||
            *text == '-')
            return error_set(err, EINVAL,
                             "%s must be one line of at most %zu bytes, not beginning with a dash",
                             value->string, CONFIG_VALUE_MAX);
    }
    return 0;
}

static int run_config_set(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    struct attachment_change change = {.config = json_get(call->args, "config"),
                                       .by_owner = principal_is_owner(call->request)};
    const char *server = arg_string(call, "server");
    struct registration *registration;

    int r = find_workspace(call, &workspace, err) ?: registry_find(server, &registration, err);
    if (r == 0)
        r = check_config(registration, change.config, err)
                ?: attachment_change(workspace->record.id, server, &change, err);
    if (r == 0)
        json_set_string(call->result, "configured", server);
    return r;
}

const struct tool gateway_config_set_tool = {
    .name = "mcp-config-set",
    .group = GROUP,
    .access = TOOL_FOR_WORKSTATIONS_TOO,
    .description =
        "Set the non-secret values that mcp-find lists as a server's config. Restarts it.",
    .hints = TOOL_IDEMPOTENT,
    .params = PARAMS({"server", PARAM_STRING, .required = true},
                     {"config", PARAM_STRING_MAP, .required = true}, PARAM_WORKSPACE_ID),
    .run = run_config_set,
};

static void describe_tool(cJSON *tool, const struct listing_entry *entry, bool in_full)
{
    struct slice definition = buf_slice(&entry->definition);
    AUTO_BUF struct buf description = {0};

    json_unquote(&description, json_member(definition, "description"));
    json_set_string(tool, "name", catalog_name(entry));
    json_set_string(tool, "server", entry->listing->attachment->registration->name);
    if (!in_full && description.len > SUMMARY_BYTES) {
        buf_truncate(&description, utf8_trim_end(SLICE(description.data, SUMMARY_BYTES)).len);
        buf_puts(&description, "…");
    }
    json_set_text(tool, "description", buf_slice(&description));
    if (in_full)
        json_set_raw(tool, "inputSchema", json_member(definition, "inputSchema"));
    if (entry->omitted)
        json_set_string(tool, "omitted", entry->omitted);
}

/* Returns the size of the definitions. */
static size_t describe_all(const char *workspace_id, const char *server, bool in_full,
                           cJSON *result)
{
    cJSON *servers = cJSON_CreateArray(), *tools = cJSON_CreateArray();
    const struct attachment *attachment;
    size_t bytes = 0;

    json_set(result, "servers", servers);
    json_set(result, "tools", tools);
    ATTACHMENTS_OF(attachment, workspace_id) {
        const struct listing *listing = &attachment->lists[LISTING_TOOLS];

        if (server && !streq(server, attachment->registration->name))
            continue;
        cJSON *state = json_append_object(servers);
        json_set_string(state, "name", attachment->registration->name);
        if (problem_of(attachment))
            json_set_string(state, "error", problem_of(attachment));
        mark_if_cut(state, listing);
        for (const struct listing_entry *entry = listing->first; entry; entry = entry->next) {
            describe_tool(json_append_object(tools), entry, in_full);
            bytes += entry->definition.len;
        }
    }
    return bytes;
}

/* `server` may be NULL. */
static int describe_one(const char *workspace_id, const struct attachment *server, const char *name,
                        cJSON *result, struct error *err)
{
    const struct listing_entry *entry =
        server ? listing_find(&server->lists[LISTING_TOOLS], name) : NULL;

    int r = entry ? 0 : catalog_resolve(workspace_id, LISTING_TOOLS, name, &entry, err);
    if (r == 0)
        describe_tool(json_append_object(cJSON_AddArrayToObject(result, "tools")), entry, true);
    return r;
}

static int run_tools(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    const char *server = arg_string(call, "server"), *name = arg_string(call, "name");

    int r = find_workspace(call, &workspace, err);
    if (r < 0)
        return r;
    const char *id = workspace->record.id;
    catalog_refresh(id, server, LISTING_TOOLS,
                    server ? CATALOG_CALL_TIMEOUT_MS : CATALOG_LIST_TIMEOUT_MS);
    const struct attachment *named = server ? attachment_find(id, server) : NULL;
    if (server && !(named && named->loaded))
        return error_set(err, ENOENT, "%.*s is not attached; leave `server` out to see what is",
                         SLICE_ARG(slice_of(server)));
    if (name)
        return describe_one(id, named, name, call->result, err);
    if (describe_all(id, server, true, call->result) > OVERVIEW_BYTES) {
        describe_all(id, server, false, call->result);
        json_set_string(call->result, "notice", "Pass `name` for a tool's schema.");
    }
    return 0;
}

const struct tool gateway_tools_tool = {
    .name = "mcp-tools",
    .group = GROUP,
    .access = TOOL_FOR_WORKSTATIONS_TOO,
    .description = "List the tools of attached MCP servers, with their schemas, for mcp-exec.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT | TOOL_OPEN_WORLD,
    .params = PARAMS({.name = "server", .type = PARAM_STRING},
                     {"name", PARAM_STRING, .description = "Only this tool."}, PARAM_WORKSPACE_ID),
    .run = run_tools,
};

/* From the request's own bytes, since a parsed number may have been rounded. */
static int run_exec(struct call *call, struct error *err)
{
    struct slice own = json_member(call->request->params, "arguments");
    struct slice arguments = json_member(own, "arguments");
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    AUTO_BUF struct buf params = {0}, unquoted = {0};

    /* Models often send an object as a string. */
    if (json_unquote(&unquoted, arguments) == 0 && json_check(buf_slice(&unquoted), err) == 0)
        arguments = slice_trim(buf_slice(&unquoted));
    rewrite_set(&params, call->request->params, "arguments",
                json_kind(arguments) == JSON_OBJECT ? arguments : slice_of("{}"));
    int r = find_workspace(call, &workspace, err)
                ?: catalog_call_named(workspace->record.id, LISTING_TOOLS, arg_string(call, "name"),
                                      buf_slice(&params), call->request, err);
    if (r == 0 && principal_of(call->request)->role == ROLE_ASSISTANT)
        pictures_fit(workspace, call->request);
    return r;
}

const struct tool gateway_exec_tool = {
    .name = "mcp-exec",
    .group = GROUP,
    .access = TOOL_FOR_WORKSTATIONS_TOO,
    .description = "Call a tool of an attached MCP server. The owner's credentials are added.",
    .hints = TOOL_DESTRUCTIVE | TOOL_OPEN_WORLD,
    .params = PARAMS({"name", PARAM_STRING, .required = true},
                     {.name = "arguments", .type = PARAM_OBJECT}, PARAM_WORKSPACE_ID),
    .run = run_exec,
};
