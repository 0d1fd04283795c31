#include "controller/features/network/network.h"

#include "controller/base/settings.h"
#include "controller/features/network/allowed.h"
#include "controller/workspace/lifecycle.h"
#include "lib/base/log.h"

struct part {
    struct fiber_lock applying; /* so that the latest rules are the last to arrive */
    bool missed_change;         /* one came while it was being connected to */
};

static int add_allowed(const struct record *record, cJSON *targets, struct error *err)
{
    const struct workspace *workspace = workspace_by_id(record->id);
    AUTO_JSON cJSON *entries = NULL;
    const cJSON *entry;

    if (workspace)
        ((struct part *)workspace_part(workspace, &network_feature))->missed_change = false;
    int r = allowed_list(record, &entries, err);
    cJSON_ArrayForEach(entry, entries)
        json_append_string(targets, json_get_string(entry, "target"));
    return r;
}

/* A workstation that is not connected gets today's rules as it is. */
static int apply(struct workspace *workspace, struct error *err)
{
    struct part *part = workspace_part(workspace, &network_feature);

    int r = fiber_lock(&part->applying);
    if (r < 0)
        return error_sys(err, r, "the fence of %s is being changed", workspace->record.name);

    AUTO_RECORD struct record record = record_copy(&workspace->record);
    record.generation = workspace->link.generation; /* ahead of the record, in a recreation */
    part->missed_change = !workspace->link.up;
    if (workspace->link.up && workspace->backend->fence)
        r = workspace->backend->fence(&record, err);
    fiber_unlock(&part->applying);
    return r;
}

static void apply_or_log(void *argument)
{
    struct workspace *workspace = argument;
    struct error err;

    int r = apply(workspace, &err);
    if (r < 0 && r != -ENOTSUP)
        log_line("%s keeps its old fence: %s", workspace->record.name, err.message);
}

static void apply_to_all(void)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();

    for (size_t i = 0; all[i]; i++)
        apply_or_log(all[i]);
}

static void catch_up(void *workspace)
{
    const struct part *part = workspace_part(workspace, &network_feature);

    if (part->missed_change)
        apply_or_log(workspace);
}

static int change(struct workspace *workspace, struct call *call, struct error *err)
{
    const cJSON *allow = json_get(call->args, "allow"), *deny = json_get(call->args, "deny");
    SCOPED_SHIELD(); /* what is stored must be in force */

    int r = allow ? allowed_add(&workspace->record, allow, err)
                  : allowed_remove(&workspace->record, deny, err);
    if (r < 0)
        return r;
    if (!workspace->link.up && workspace->record.state == WORKSPACE_RUNNING)
        r = workspace_join(workspace, err);
    r = r == 0 || r == -ESRCH ? apply(workspace, err) : r;
    if (r == -EAGAIN)
        json_set_string(call->result, "note", err->message);
    if (r < 0 && r != -EAGAIN && r != -ENOTSUP)
        return error_wrap(err, r, "the change is stored, but is not in force until %s restarts",
                          workspace->record.name);
    return 0;
}

static void note_no_fence(struct workspace *workspace, cJSON *result)
{
    const struct record *record = &workspace->record;
    struct runtime runtime;

    if (record->network == NETWORK_NONE)
        json_set_format(result, "note", "%s has no network, so it reaches nothing.", record->name);
    else if (workspace->backend->inspect(record, &runtime, IGNORE_ERROR) == 0 && runtime.unfenced)
        json_set_format(result, "note", "%s has no fence, so it reaches all that the host can.",
                        record->name);
}

static int run_network(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    cJSON *entries;

    int r = workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err);
    if (r < 0)
        return r;
    if (workspace->record.kind != KIND_WORKSPACE)
        return error_set(err, EINVAL, "%s %s", workspace->record.name,
                         workspace->record.kind == KIND_ATTACHED
                             ? "is an attached machine, whose network is not Berth's to fence"
                             : "keeps nothing, so it has only what BERTH_ALLOW opens");
    if (arg_given(call, "allow") && arg_given(call, "deny"))
        return error_set(err, EINVAL, "give allow or deny, not both");
    if (arg_given(call, "allow") || arg_given(call, "deny"))
        r = change(workspace, call, err);
    if (r < 0 || (r = allowed_list(&workspace->record, &entries, err)) < 0)
        return r;
    json_set(call->result, "allowed", entries);
    note_no_fence(workspace, call->result);
    return 0;
}

static const struct tool admin_network_tool = {
    .name = "admin_network",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS(PARAM_WORKSPACE_ID, {"allow", .type = PARAM_STRINGS},
                     {"deny", .type = PARAM_STRINGS}),
    .run = run_network,
};

static void forget(UNUSED struct workspace *workspace)
{
    allowed_tidy(IGNORE_ERROR); /* or the next to be pruned does it */
}

/* clang-format off */
static const struct setting network_table[] = {
    {"BERTH_ALLOW", SETTING_TEXT, &allowed_setting, .flags = SETTING_LIVE,
     .check = allowed_check, .changed = apply_to_all,
     .help = "what every workstation and task may reach besides the public internet, such as "
             "192.168.1.5, 10.0.0.0/8:443, host:5432"},
    {0},
};
/* clang-format on */

const struct feature network_feature = {
    .name = "network",
    .tools = TOOLS(&admin_network_tool),
    .verbs = CLI_VERBS(&network_verb),
    .settings = network_table,
    .migrations = MIGRATIONS("CREATE TABLE network_allowed ("
                             "  workspace_id TEXT NOT NULL, target TEXT NOT NULL,"
                             "  PRIMARY KEY (workspace_id, target))"),
    .part_size = sizeof(struct part),
    .pruned = forget,
    .allowed = add_allowed,
    .host_changed = apply_to_all,
    .watch = catch_up,
};
