/* A workspace's mode: its servers are fixed when it is made, or its assistant attaches them. */
#include "controller/base/database.h"
#include "controller/features/gateway/attachment.h"
#include "controller/features/gateway/gateway.h"
#include "controller/workspace/workspace.h"

static bool setting_names(const char *server)
{
    struct slice rest = slice_of(gateway_settings.static_mcp), name;

    while (slice_split(&rest, ',', &name))
        if (slice_is(slice_trim(name), server))
            return true;
    return false;
}

int mode_load(struct error *err)
{
    AUTO_JSON cJSON *rows = NULL;
    const cJSON *row;

    int r = database_query(
        "DELETE FROM mcp_static WHERE workspace_id NOT IN (SELECT id FROM workspaces);"
        "SELECT * FROM mcp_static",
        NULL, &rows, err);
    cJSON_ArrayForEach(row, rows) {
        const struct workspace *workspace = workspace_by_id(json_get_string(row, "workspace_id"));

        if (workspace)
            record_set(&GATEWAY_PART(workspace)->static_servers, json_get_string(row, "servers"));
    }
    return r;
}

static int check_choice(const char *server, bool needs_consent, struct error *err)
{
    struct registration *registration;

    if (gateway_settings.static_mcp && !setting_names(server))
        return error_set(err, EPERM, "the owner allows only these MCP servers: %s (%s)",
                         gateway_settings.static_mcp, "BERTH_STATIC_MCP");
    if (registry_find(server, &registration, err) < 0)
        return -ENOENT;
    return needs_consent && !setting_names(server) ? consent_check(registration, NULL, err) : 0;
}

/* Asking again for a workspace that exists attaches nothing, and so needs no consent. */
int mode_plan(cJSON *arguments, const struct workspace *existing, const struct principal *principal,
              struct error *err)
{
    const cJSON *names = json_get(arguments, "static_mcp"), *name;
    bool none = cJSON_GetArraySize(names) == 1 && json_array_has(names, "none");
    bool by_owner = principal->role == ROLE_OWNER;
    AUTO_BUF struct buf list = {0};
    struct registration *registration;

    if (!names)
        return 0;
    cJSON_ArrayForEach(name, names) {
        int r = none ? 0 : check_choice(json_as_string(name), !by_owner && !existing, err);
        if (r < 0)
            return r;
    }
    /* In the registry's order, so that the same set is always the same text. */
    REGISTRATIONS(registration)
        if (json_array_has(names, registration->name))
            buf_printf(&list, "%s%s", list.len ? "," : "", registration->name);
    const char *servers = list.len ? buf_string(&list) : "none";
    if (existing && !streq(servers, GATEWAY_PART(existing)->static_servers))
        return workspace_refuse_different(existing, "static_mcp", err);
    json_set_string(arguments, "mcp_servers", servers);
    json_set_bool(arguments, "mcp_by_owner", by_owner);
    return 0;
}

int mode_record(struct workspace *workspace, const cJSON *arguments, struct error *err)
{
    const char *servers = json_get_string(arguments, "mcp_servers") ?: gateway_settings.static_mcp;
    struct slice rest = streq(servers, "none") ? SLICE_NONE : slice_of(servers), name;
    AUTO_JSON cJSON *row =
        JSON_OF({"id", json_string(workspace->record.id)}, {"servers", json_string(servers)});

    if (!servers || workspace->record.kind == KIND_SANDBOX)
        return 0;
    record_set(&GATEWAY_PART(workspace)->static_servers, servers);
    int r =
        database_query("INSERT OR REPLACE INTO mcp_static VALUES (:id, :servers)", row, NULL, err);
    while (r == 0 && slice_split(&rest, ',', &name)) {
        AUTO_FREE char *server = slice_to_string(slice_trim(name));
        struct attachment_change change = {
            .load = true,
            .by_owner = json_get_bool(arguments, "mcp_by_owner", false) || setting_names(server)};

        r = attachment_change(workspace->record.id, server, &change, err);
    }
    return r;
}

void mode_describe_for_copy(const struct workspace *source, cJSON *traits)
{
    const char *servers = GATEWAY_PART(source)->static_servers;

    if (servers && !streq(servers, gateway_settings.static_mcp))
        json_set_bool(traits, "staticMcp", true);
}

/* Its servers were granted to the source alone, and the copy may not attach others either. */
int mode_copied(struct workspace *copy, const cJSON *traits, UNUSED bool is_fork, cJSON *notes,
                struct error *err)
{
    AUTO_JSON cJSON *none = JSON_OF({"mcp_servers", json_string("none")});
    const struct attachment *attachment;
    int r = 0;

    if (!json_get(traits, "staticMcp"))
        return 0;
    ATTACHMENTS_OF(attachment, copy->record.id)
        r = r ?: attachment_detach(copy->record.id, attachment->registration->name, err);
    json_append_string(notes, "Its source's MCP servers were fixed, so it can attach none itself.");
    return r ?: mode_record(copy, none, err);
}

void mode_describe(const struct workspace *workspace, enum view view, cJSON *status)
{
    const struct record *record = &workspace->record;
    const struct attachment *attachment;
    const struct registration *any;

    REGISTRATIONS(any)
        break;
    if (view != VIEW_STATUS || record->kind == KIND_SANDBOX || !any)
        return;
    cJSON *mcp = cJSON_AddObjectToObject(status, "mcp");
    json_set_string(mcp, "mode", GATEWAY_PART(workspace)->static_servers ? "static" : "dynamic");
    cJSON *names = cJSON_AddArrayToObject(mcp, "attached");
    ATTACHMENTS_OF(attachment, record->id)
        if (!attachment_lacks_consent(attachment))
            json_append_string(names, attachment->registration->name);
}
