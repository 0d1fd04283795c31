#include "controller/features/gateway/mode.h"

#include "controller/base/settings.h"
#include "controller/features/gateway/attachment.h"
#include "controller/features/gateway/consent.h"
#include "controller/workspace/workspace.h"

static bool setting_names(const char *server)
{
    struct slice rest = slice_of(settings.static_mcp), name;

    while (slice_split(&rest, ',', &name))
        if (slice_is(slice_trim(name), server))
            return true;
    return false;
}

bool gateway_is_owners_choice(const struct record *record, const char *server)
{
    return record->made_by_owner || setting_names(server);
}

/* Asking again for a workspace that exists attaches nothing. */
static int check_choice(const struct record *record, const char *server, struct error *err)
{
    struct registration *registration;

    if (settings.static_mcp && !setting_names(server))
        return error_set(err, EPERM, "the owner allows only these MCP servers: %s (%s)",
                         settings.static_mcp, "BERTH_STATIC_MCP");
    if (registry_find(server, &registration, err) < 0)
        return -ENOENT;
    if (gateway_is_owners_choice(record, server) || workspace_find(record->name))
        return 0;
    return consent_check(registration, NULL, err);
}

int gateway_choose_mode(struct record *record, const cJSON *names, struct error *err)
{
    bool none = cJSON_GetArraySize(names) == 1 && json_array_has(names, "none");
    AUTO_BUF struct buf list = {0};
    struct registration *registration;
    const cJSON *name;

    if (!names)
        return 0;
    cJSON_ArrayForEach(name, names) {
        int r = none ? 0 : check_choice(record, json_as_string(name), err);
        if (r < 0)
            return r;
    }
    /* In the registry's order, so that the same set is always the same text. */
    TAILQ_FOREACH(registration, &registrations, entry)
        if (json_array_has(names, registration->name))
            buf_printf(&list, "%s%s", list.len ? "," : "", registration->name);
    record_set(&record->static_mcp, list.len ? buf_string(&list) : "none");
    return 0;
}

void gateway_describe(const struct record *record, cJSON *status)
{
    const struct attachment *attachment;

    if (record_is_sandbox(record) || TAILQ_EMPTY(&registrations))
        return;
    cJSON *mcp = cJSON_AddObjectToObject(status, "mcp");
    json_set_string(mcp, "mode", record->static_mcp ? "static" : "dynamic");
    cJSON *names = cJSON_AddArrayToObject(mcp, "attached");
    ATTACHMENTS_OF(attachment, record->id)
        if (!attachment_lacks_consent(attachment))
            json_append_string(names, attachment->registration->name);
}
