#include "controller/features/secrets/secrets.h"

#include "controller/base/secrets.h"
#include "controller/base/settings.h"
#include "controller/features/secrets/authority.h"
#include "controller/features/secrets/grant.h"
#include "controller/features/secrets/injector.h"
#include "controller/workspace/workspace.h"
#include "lib/base/log.h"
#include "lib/protocol/carry.h"

static void remove_or_log(const cJSON *grant)
{
    struct error err;

    if (grant_remove(grant, &err) < 0)
        log_line("a pruned workspace's secret stays until the next start: %s", err.message);
}

static void forget(struct workspace *workspace)
{
    AUTO_JSON cJSON *grants = grants_list();
    const cJSON *grant;

    cJSON_ArrayForEach(grant, grants)
        if (streq(json_get_string(grant, "scope"), workspace->record.id))
            remove_or_log(grant);
}

/* Finishes a prune that was cut short. */
static int start(UNUSED struct error *err)
{
    AUTO_JSON cJSON *grants = grants_list();
    const cJSON *grant;

    cJSON_ArrayForEach(grant, grants) {
        const char *scope = json_get_string(grant, "scope");

        if (!streq(scope, GRANT_FOR_ALL) && !workspace_by_id(scope))
            remove_or_log(grant);
    }
    return 0;
}

static void stop(void)
{
    injectors_stop();
    authority_unload();
}

static void end_injector(UNUSED struct workspace *workspace)
{
    injectors_end_unused();
}

static int add_carried(const struct record *record, cJSON *hosts, UNUSED struct error *err)
{
    grants_add_hosts(record, hosts);
    return 0;
}

/* So that an assistant knows which variables it can use, and where. */
static void describe(const struct workspace *workspace, enum view view, cJSON *status)
{
    AUTO_JSON cJSON *grants = view == VIEW_STATUS ? grants_of(&workspace->record) : NULL;
    const cJSON *grant;

    cJSON_ArrayForEach(grant, grants)
        json_set(json_get(status, "secrets") ?: cJSON_AddObjectToObject(status, "secrets"),
                 json_get_string(grant, "name"), cJSON_Duplicate(json_get(grant, "hosts"), true));
}

/* clang-format off */
static const struct setting secrets_table[] = {
    {"BERTH_SECRET_STORE", SETTING_TEXT, &secrets_store, "auto",
     "where new secrets go; auto is the keyring if there is one",
     .choices = CHOICES("auto", "keyring", "file"), .flags = SETTING_LIVE},
    {0},
};
/* clang-format on */

const struct feature secrets_feature = {
    .name = "secrets",
    .tools = TOOLS(&admin_secrets_tool, &admin_secret_remove_tool),
    .verbs = CLI_VERBS(&secret_verb, &injector_verb),
    .settings = secrets_table,
    .owner_methods = METHODS({SECRETS_SET_METHOD, owner_set_secret, 0}),
    .outward_methods = METHODS({CARRY_METHOD, carried_handle, MCP_TAKES_STREAM}),
    .part_size = sizeof(struct secrets_part),
    .start = start,
    .stop = stop,
    .stopped = end_injector,
    .pruned = forget,
    .carried = add_carried,
    .hello = placeholders_add_to_hello,
    .watch = placeholders_catch_up,
    .describe = describe,
};
