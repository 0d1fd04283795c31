/*
 * Arguments that a tool does not take. To go on without one is safe only if it cannot change what
 * the call should do, so these lists say what may be ignored, and anything else is refused.
 */
#include "lib/base/suggest.h"
#include "lib/mcp/tool.h"

#include <ctype.h>
#include <fnmatch.h>

/* Each is a pattern for a name in lower case with only its letters and digits. */

/* What a client adds to every tool for its own use, and then fails to take out. */
static const char *const client_arguments[] = {
    "waitforprevious",  /* Gemini CLI */
    "taskprogress",     /* Cline */
    "toolcallid",       /* n8n */
    "randomstring",     /* Cursor, to a tool with no parameters */
    "requestheartbeat", /* Letta */
    "securityrisk",     /* OpenHands */
    NULL,
};

/* Words for a person or a log. */
static const char *const remarks[] = {
    "*comment",   "*description", "*explanation", "*intent",  "*justification", "*purpose",
    "*rationale", "*reason",      "*reasoning",   "*summary", "*thought",       "*thoughts",
    "thinking",   "note",         "toolaction",   "*callid",  "*correlationid", "*traceid",
    "tooluseid",  "traceparent",  NULL,
};

/* Without these, even a read would answer about the wrong place. */
static const char *const places[] = {
    "*workspace*", "*workstation*", "*sandbox*", "*container*", "*machine*", "*project*", "*repo*",
    "*dir*",       "*folder*",      "*path*",    "*file*",      "*root*",    "*wd",       "ws",
    "wsid",        "name",          "id",        NULL,
};

static void fold(const char *name, char folded[MCP_NAME_MAX])
{
    size_t len = 0;

    for (; *name && len + 1 < MCP_NAME_MAX; name++)
        if (!strchr("_-. ", *name))
            folded[len++] = (char)tolower((unsigned char)*name);
    folded[len] = '\0';
}

static bool is_among(const char *const *patterns, const char *name)
{
    char folded[MCP_NAME_MAX];

    fold(name, folded);
    while (*patterns && fnmatch(*patterns, folded, 0) != 0)
        patterns++;
    return *patterns;
}

static bool is_respelling(const char *name, const char *other)
{
    char first[MCP_NAME_MAX], second[MCP_NAME_MAX];

    fold(name, first);
    fold(other, second);
    return streq(first, second);
}

static bool may_ignore(const struct tool *tool, const char *name)
{
    struct suggestion nearest = {.wanted = name};
    bool takes_any_object = false;

    for (const struct param *param = tool->params; param && param->name; param++) {
        if (is_respelling(name, param->name))
            return false;
        suggest_offer(&nearest, param->name);
        takes_any_object |= param->type == PARAM_OBJECT;
    }
    if (is_among(client_arguments, name))
        return true;
    if (takes_any_object)
        return false; /* it may have been meant to go inside that */
    return is_among(remarks, name) ||
           (tool->hints & TOOL_READ_ONLY && !nearest.is_close && !is_among(places, name));
}

void tool_drop_extras(const struct tool *tool, cJSON *args, struct buf *names)
{
    for (cJSON *member = args->child, *next; member; member = next) {
        next = member->next;
        if (cJSON_IsNull(member) || !may_ignore(tool, member->string))
            continue;
        if (!is_among(client_arguments, member->string) &&
            buf_printf(names, "%s\"%s\"", names->len ? ", " : "", member->string) < 0)
            return; /* what cannot be named stays, and is refused */
        cJSON_Delete(cJSON_DetachItemViaPointer(args, member));
    }
}

static bool is_only_the_clients(struct slice key, struct slice properties)
{
    char name[MCP_NAME_MAX], listed[MCP_NAME_MAX];
    struct slice value;

    if (!json_copy_string(key, name, sizeof(name)) || !is_among(client_arguments, name))
        return false;
    while (json_next(&properties, &key, &value))
        if (json_copy_string(key, listed, sizeof(listed)) && is_respelling(name, listed))
            return false;
    return true;
}

struct slice tool_without_client_arguments(struct slice params, struct slice schema,
                                           struct buf *copy)
{
    struct slice arguments = json_member(params, "arguments"), key, value;
    struct slice properties = json_member(schema, "properties");
    bool found = false;

    if (json_kind(arguments) != JSON_OBJECT)
        return params;
    for (struct slice rest = arguments; !found && json_next(&rest, &key, &value);)
        found = is_only_the_clients(key, properties);
    if (!found)
        return params;

    size_t start = (size_t)(arguments.data - params.data);
    const char *separator = "";
    buf_append(copy, slice_head(params, start + 1));
    for (struct slice rest = arguments; json_next(&rest, &key, &value);) {
        if (is_only_the_clients(key, properties))
            continue;
        buf_puts(copy, TAKE_VALUE(separator, ","));
        buf_append(copy, key);
        buf_putc(copy, ':');
        buf_append(copy, value);
    }
    buf_putc(copy, '}');
    return buf_append(copy, slice_skip(params, start + arguments.len)) < 0 ? params
                                                                           : buf_slice(copy);
}
