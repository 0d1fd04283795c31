#include "controller/serve/agent_tools.h"

#include "controller/base/embed.h"

#include <assert.h>

/* What `berth-agent tools` printed during the build. */
EMBED(agent_tools_json, "agent-tools.json");

static struct agent_tool describe(const cJSON *entry)
{
    const cJSON *definition = json_get(entry, "tool");
    const cJSON *properties = json_get(json_get(definition, "inputSchema"), "properties");
    bool read_only = json_get_bool(json_get(definition, "annotations"), "readOnlyHint", false);

    return (struct agent_tool){
        .tool = {.name = json_get_string(definition, "name"),
                 .group = json_get_string(entry, "group"),
                 .hints = read_only ? TOOL_READ_ONLY : 0,
                 .since = (int)json_get_int(entry, "since", 0),
                 .unlisted = json_get_bool(entry, "unlisted", false)},
        .definition = definition,
        .newer_params = json_get(entry, "newerParams"),
        .takes_job = json_get(properties, "job_id") != NULL,
    };
}

const struct agent_tool *agent_tools(void)
{
    static struct agent_tool *tools;
    static cJSON *catalog;
    const cJSON *entry;
    size_t count = 0;

    if (tools)
        return tools;
    json_parse(slice_of(agent_tools_json), &catalog, IGNORE_ERROR);
    assert(catalog);
    tools = xcalloc((size_t)cJSON_GetArraySize(catalog) + 1, sizeof(*tools));
    cJSON_ArrayForEach(entry, catalog)
        tools[count++] = describe(entry);
    return tools;
}
