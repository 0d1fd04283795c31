/* The protocol versions, and the methods that every server answers. */
#include "lib/base/version.h"
#include "lib/mcp/mcp.h"

static const char *const legacy_versions[] = {MCP_LEGACY_VERSION, "2025-06-18", "2025-03-26",
                                              "2024-11-05"};

bool mcp_is_legacy_version(struct slice version)
{
    for (size_t i = 0; i < ARRAY_SIZE(legacy_versions); i++)
        if (slice_is(version, legacy_versions[i]))
            return true;
    return false;
}

cJSON *mcp_supported_versions(void)
{
    cJSON *versions = cJSON_CreateStringArray(legacy_versions, ARRAY_SIZE(legacy_versions));

    cJSON_InsertItemInArray(versions, 0, cJSON_CreateString(MCP_MODERN_VERSION));
    return versions;
}

static cJSON *identify(const struct mcp_server *server)
{
    return JSON_OF({"name", json_string(server->name)}, {"version", json_string(BERTH_VERSION)});
}

static cJSON *describe(const struct mcp_server *server)
{
    return JSON_OF(
        {"capabilities", json_raw(slice_of(server->capabilities))},
        {"instructions", server->instructions ? json_string(server->instructions) : NULL});
}

static int handle_initialize(struct mcp_request *request, UNUSED struct error *err)
{
    const struct mcp_server *server = request->exchange->server;
    AUTO_JSON cJSON *result = describe(server);
    char wanted[MCP_NAME_MAX] = "";

    json_set(result, "serverInfo", identify(server));
    json_copy_string(json_member(request->params, "protocolVersion"), wanted, sizeof(wanted));
    json_set_string(result, "protocolVersion",
                    mcp_is_legacy_version(slice_of(wanted)) ? wanted : MCP_LEGACY_VERSION);
    json_print(&request->result, result);
    return 0;
}

static int handle_discover(struct mcp_request *request, UNUSED struct error *err)
{
    const struct mcp_server *server = request->exchange->server;
    AUTO_JSON cJSON *result = describe(server);

    json_set(cJSON_AddObjectToObject(result, "_meta"), MCP_META("serverInfo"), identify(server));
    json_set(result, "supportedVersions", mcp_supported_versions());
    json_print(&request->result, result);
    return 0;
}

static int handle_ping(UNUSED struct mcp_request *request, UNUSED struct error *err)
{
    return 0;
}

/* A server whose lists never change agrees to no notifications, and keeps the stream open. */
static int handle_listen(struct mcp_request *request, UNUSED struct error *err)
{
    AUTO_JSON cJSON *params =
        JSON_OF({"_meta", JSON_OF({MCP_META("subscriptionId"), json_raw(request->id)})});
    AUTO_BUF struct buf text = {0};
    struct waitq never = {0};

    json_print(&request->result, params);
    cJSON_AddObjectToObject(params, "notifications");
    json_print(&text, params);
    mcp_notify(request, "notifications/subscriptions/acknowledged", buf_slice(&text));
    request->endless = true;
    fiber_wait(&never);
    return 0;
}

const struct mcp_method mcp_built_in_methods[] = {
    {"initialize", handle_initialize, MCP_LEGACY_ONLY},
    {"ping", handle_ping, MCP_LEGACY_ONLY},
    {"server/discover", handle_discover, MCP_MODERN_ONLY | MCP_CACHEABLE},
    {"subscriptions/listen", handle_listen, MCP_MODERN_ONLY},
    {0},
};
