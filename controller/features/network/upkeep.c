#include "controller/features/network/upkeep.h"

#include "controller/backend/fence_target.h"
#include "controller/base/background.h"
#include "controller/features/network/allowed.h"
#include "controller/features/network/network.h"
#include "controller/features/network/packages.h"
#include "controller/workspace/lifecycle.h"
#include "lib/base/log.h"
#include "lib/protocol/carry.h"

#define AGENT_TIMEOUT_MS 10000

int upkeep_add_allowed(const struct record *record, cJSON *targets, struct error *err)
{
    const struct workspace *workspace = workspace_by_id(record->id);
    AUTO_JSON cJSON *entries = NULL;
    const cJSON *entry;

    if (workspace)
        ((struct upkeep *)workspace_part(workspace, &network_feature))->missed_change = false;
    if (packages_is_learner(record))
        json_append_string(targets, DNS_ANY_NAME);
    int r = allowed_list_in_full(record, false, &entries, err);
    cJSON_ArrayForEach(entry, entries)
        json_append_string(targets, json_get_string(entry, "target"));
    return r;
}

bool upkeep_lacks_packages(const struct record *record)
{
    AUTO_JSON cJSON *entries = NULL;

    return !packages_is_learner(record) && allowed_list(record, &entries, IGNORE_ERROR) == 0 &&
           allowed_has_packages(entries) && packages_are_due();
}

int upkeep_learn_if_needed(struct workspace *workspace, const struct rpc_progress *progress,
                           UNUSED struct error *err)
{
    struct error why;

    if (workspace->record.network != NETWORK_ALLOWLIST ||
        !upkeep_lacks_packages(&workspace->record))
        return 0;
    if (progress)
        progress->report("Learning where packages come from", progress->context);
    if (packages_learn(false, &why) < 0)
        log_line("%s", why.message);
    return 0;
}

/* An agent that is too old never gets a filter's connections, since its runtime has no filter. */
static int have_agent_listen(struct workspace *workspace, struct error *err)
{
    AUTO_JSON cJSON *carried = cJSON_CreateArray();
    SCOPED_TIMEOUT(AGENT_TIMEOUT_MS);

    int r = FEATURES_ASK(carried, &workspace->record, carried, err);
    if (r < 0 || !carried->child || workspace->link.protocol < CARRY_SINCE ||
        workspace->record.kind == KIND_ATTACHED)
        return r;
    return link_call(workspace, CARRY_LISTEN_METHOD, NULL, NULL, err);
}

static void listen_or_log(struct workspace *workspace)
{
    struct error err;

    if (have_agent_listen(workspace, &err) < 0 && fiber_status() == 0)
        log_line("%s cannot use its secrets: %s", workspace->record.name, err.message);
}

int upkeep_apply(struct workspace *workspace, struct error *err)
{
    struct upkeep *part = workspace_part(workspace, &network_feature);

    int r = fiber_lock(&part->applying);
    if (r < 0)
        return error_sys(err, r, "the fence of %s is being changed", workspace->record.name);

    AUTO_RECORD struct record record = record_copy(&workspace->record);
    record.generation = workspace->link.generation; /* ahead of the record, in a recreation */
    part->missed_change = !workspace->link.up;
    if (workspace->link.up && workspace->backend->fence)
        r = workspace->backend->fence(&record, err);

    /* It may have broken its own agent. An attempt to connect sets the fence even then. */
    if (!workspace->link.up && workspace->backend->fence && workspace->stage != STAGE_PLANNED &&
        workspace->record.state == WORKSPACE_RUNNING)
        workspace_rejoin_soon(workspace);
    fiber_unlock(&part->applying);
    return r;
}

void upkeep_apply_or_log(struct workspace *workspace)
{
    struct error err;

    int r = upkeep_apply(workspace, &err);
    if (r < 0 && r != -ENOTSUP)
        log_line("%s keeps its old fence: %s", workspace->record.name, err.message);
}

void upkeep_apply_to_all(void)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();

    for (size_t i = 0; all[i]; i++)
        upkeep_apply_or_log(all[i]);
}

static void learn_and_apply(UNUSED void *unused)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();

    for (size_t i = 0; all[i]; i++)
        if (all[i]->link.up)
            upkeep_learn_if_needed(all[i], NULL, IGNORE_ERROR);
    upkeep_apply_to_all();
}

/* Learning starts a sandbox, which is too much for the moment in which settings are read. */
void upkeep_follow_setting(void)
{
    upkeep_apply_to_all();
    if (allowed_setting && strcasestr(allowed_setting, FENCE_PACKAGES))
        background_start(learn_and_apply, NULL);
}

int upkeep_apply_carried(struct workspace *workspace, struct error *err)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();
    int failure = 0;

    for (size_t i = 0; all[i]; i++) {
        struct error why;
        int r = !workspace || workspace == all[i] ? upkeep_apply(all[i], &why) : -ENOTSUP;

        if (r == 0 && all[i]->link.up)
            listen_or_log(all[i]);
        if (r < 0 && r != -ENOTSUP)
            failure =
                error_set(err, r, "%s keeps its old fence: %s", all[i]->record.name, why.message);
    }
    return failure;
}

/* Only with its lock free is a recreation over, and its record that of this runtime. */
void upkeep_catch_up(void *argument)
{
    struct workspace *workspace = argument;
    const struct upkeep *part = workspace_part(workspace, &network_feature);

    listen_or_log(workspace);
    if (part->missed_change)
        upkeep_apply_or_log(workspace);
    if (!upkeep_lacks_packages(&workspace->record) || fiber_lock(&workspace->lock) < 0)
        return;
    fiber_unlock(&workspace->lock);
    if (workspace->record.network == NETWORK_ALLOWLIST)
        background_start(learn_and_apply, NULL);
}
