/* Tells each agent what it may know of its secrets: see lib/protocol/placeholders.h. */
#include "lib/protocol/placeholders.h"

#include "controller/features/secrets/authority.h"
#include "controller/features/secrets/grant.h"
#include "controller/features/secrets/secrets.h"
#include "controller/workspace/workspace.h"
#include "lib/base/log.h"

#define SEND_TIMEOUT_MS (30 * 1000)

/* Leaves *told NULL if there is nothing to tell. */
static int describe(const struct record *record, cJSON **told, struct error *err)
{
    AUTO_JSON cJSON *grants = grants_of(record);
    const char *authority;
    const cJSON *grant;

    if (!grants->child)
        return 0;
    int r = authority_certificate(&authority, err);
    if (r < 0)
        return r;

    cJSON *variables = cJSON_CreateObject();
    cJSON_ArrayForEach(grant, grants) {
        AUTO_FREE char *placeholder = grant_placeholder(grant);
        json_set_string(variables, json_get_string(grant, "name"), placeholder);
    }
    *told = JSON_OF({"variables", variables}, {"authority", json_string(authority)});
    return 0;
}

int placeholders_add_to_hello(struct workspace *workspace, const struct record *record,
                              cJSON *hello, struct error *err)
{
    struct secrets_part *part = workspace_part(workspace, &secrets_feature);
    cJSON *told = NULL;

    int r = describe(record, &told, err);
    part->missed_change = false;
    part->has_placeholders = told;
    JSON_SET(hello, {PLACEHOLDERS_MEMBER, told});
    return r;
}

int placeholders_send(struct workspace *workspace, struct error *err)
{
    struct secrets_part *part = workspace_part(workspace, &secrets_feature);
    AUTO_JSON cJSON *told = NULL;
    SCOPED_TIMEOUT(SEND_TIMEOUT_MS);

    int r = fiber_lock(&part->sending);
    if (r < 0)
        return error_sys(err, r, "%s did not answer", workspace->record.name);
    AUTO(fiber_unlock) UNUSED struct fiber_lock *held = &part->sending;

    part->missed_change = !workspace->link.up;
    if (!workspace->link.up || (r = describe(&workspace->record, &told, err)) < 0 ||
        (!told && !part->has_placeholders))
        return r;
    if (link_require(workspace, PLACEHOLDERS_SINCE, "secrets", err) < 0)
        return told ? -ENOTSUP : 0;
    part->has_placeholders = true;
    return link_call(workspace, PLACEHOLDERS_METHOD, told, NULL, err);
}

void placeholders_catch_up(void *workspace)
{
    const struct secrets_part *part = workspace_part(workspace, &secrets_feature);
    struct error err;

    if (part->missed_change && placeholders_send(workspace, &err) < 0)
        log_line("a workstation keeps its old placeholders: %s", err.message);
}
