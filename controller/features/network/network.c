#include "controller/features/network/network.h"

#include "controller/backend/fence_target.h"
#include "controller/base/background.h"
#include "controller/base/settings.h"
#include "controller/features/network/allowed.h"
#include "controller/features/network/packages.h"
#include "controller/features/network/traffic.h"
#include "controller/workspace/lifecycle.h"
#include "lib/base/log.h"
#include "lib/protocol/carry.h"

#define AGENT_TIMEOUT_MS 10000
#define LAST_LOG_TIMEOUT_MS 10000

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
    if (packages_is_learner(record))
        json_append_string(targets, DNS_ANY_NAME);
    int r = allowed_list_in_full(record, false, &entries, err);
    cJSON_ArrayForEach(entry, entries)
        json_append_string(targets, json_get_string(entry, "target"));
    return r;
}

static bool lacks_packages(const struct record *record)
{
    AUTO_JSON cJSON *entries = NULL;

    return !packages_is_learner(record) && allowed_list(record, &entries, IGNORE_ERROR) == 0 &&
           allowed_has_packages(entries) && packages_are_due();
}

/* Without them it starts all the same, and its results name what is refused. */
static int learn_if_needed(struct workspace *workspace, const struct rpc_progress *progress,
                           UNUSED struct error *err)
{
    struct error why;

    if (workspace->record.network != NETWORK_ALLOWLIST || !lacks_packages(&workspace->record))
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

static void apply_or_log(struct workspace *workspace)
{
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

static void learn_and_apply(UNUSED void *unused)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();

    for (size_t i = 0; all[i]; i++)
        if (all[i]->link.up)
            learn_if_needed(all[i], NULL, IGNORE_ERROR);
    apply_to_all();
}

/* Learning starts a sandbox, which is too much for the moment in which settings are read. */
static void follow_setting(void)
{
    apply_to_all();
    if (allowed_setting && strcasestr(allowed_setting, FENCE_PACKAGES))
        background_start(learn_and_apply, NULL);
}

static int apply_carried(struct workspace *workspace, struct error *err)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();
    int failure = 0;

    for (size_t i = 0; all[i]; i++) {
        struct error why;
        int r = !workspace || workspace == all[i] ? apply(all[i], &why) : -ENOTSUP;

        if (r == 0 && all[i]->link.up)
            listen_or_log(all[i]);
        if (r < 0 && r != -ENOTSUP)
            failure =
                error_set(err, r, "%s keeps its old fence: %s", all[i]->record.name, why.message);
    }
    return failure;
}

/* Only with its lock free is a recreation over, and its record that of this runtime. */
static void catch_up(void *argument)
{
    struct workspace *workspace = argument;
    const struct part *part = workspace_part(workspace, &network_feature);

    listen_or_log(workspace);
    if (part->missed_change)
        apply_or_log(workspace);
    if (!lacks_packages(&workspace->record) || fiber_lock(&workspace->lock) < 0)
        return;
    fiber_unlock(&workspace->lock);
    if (workspace->record.network == NETWORK_ALLOWLIST)
        background_start(learn_and_apply, NULL);
}

static int change(struct workspace *workspace, struct call *call, struct error *err)
{
    const cJSON *allow = json_get(call->args, "allow"), *deny = json_get(call->args, "deny");
    SCOPED_SHIELD(); /* what is stored must be in force */

    int r = allow ? allowed_add(&workspace->record, allow, err)
                  : allowed_remove(&workspace->record, deny, err);
    if (r < 0)
        return r;
    struct error why;
    if (allow && lacks_packages(&workspace->record) && packages_learn(false, &why) < 0)
        json_set_format(call->result, "note", "The set packages is empty: %s.", why.message);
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

static bool has_name(const cJSON *entries)
{
    struct fence_target target;
    const cJSON *entry;

    cJSON_ArrayForEach(entry, entries)
        if (!streq(json_get_string(entry, "source"), SOURCE_SECRET) &&
            fence_target_parse(slice_of(json_get_string(entry, "target")), &target, IGNORE_ERROR) ==
                0 &&
            (target.kind == TARGET_NAME || target.kind == TARGET_PACKAGES))
            return true;
    return false;
}

static void add_note(struct workspace *workspace, const cJSON *entries, cJSON *result)
{
    const struct record *record = &workspace->record;
    struct runtime runtime;

    if (record->network == NETWORK_NONE)
        json_set_format(result, "note", "%s has no network, so it reaches nothing.", record->name);
    else if (workspace->backend->inspect(record, &runtime, IGNORE_ERROR) == 0 && runtime.unfenced)
        json_set_format(result, "note", "%s has no fence, so it reaches all that the host can.",
                        record->name);
    else if (record->network == NETWORK_BRIDGE && has_name(entries) && !json_get(result, "note"))
        json_set_format(result, "note",
                        "%s reaches every public name already, and a name opens no local address. "
                        "To limit it to these, run `berth workspace set %s --network allowlist`.",
                        record->name, record->name);
}

static int find_workspace(struct call *call, struct workspace **workspace, struct error *err)
{
    int r = workspace_of_call(call, WORKSPACE_MUST_EXIST, workspace, err);

    if (r < 0 || (*workspace)->record.kind == KIND_WORKSPACE)
        return r;
    return error_set(err, EINVAL, "%s %s", (*workspace)->record.name,
                     (*workspace)->record.kind == KIND_ATTACHED
                         ? "is an attached machine, whose network is not Berth's to fence"
                         : "keeps nothing, so it has only what BERTH_ALLOW opens");
}

static int run_network(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    cJSON *entries;

    int r = find_workspace(call, &workspace, err);
    if (r < 0)
        return r;
    if (arg_given(call, "allow") && arg_given(call, "deny"))
        return error_set(err, EINVAL, "give allow or deny, not both");
    if (arg_given(call, "allow") || arg_given(call, "deny"))
        r = change(workspace, call, err);
    if (r < 0 || (r = allowed_list_in_full(&workspace->record, true, &entries, err)) < 0)
        return r;
    json_set(call->result, "allowed", entries);
    json_set_string(call->result, "network", network_names[workspace->record.network]);
    add_note(workspace, entries, call->result);
    return 0;
}

static const struct tool admin_network_tool = {
    .name = "admin_network",
    .access = TOOL_FOR_OWNER,
    .params = PARAMS(PARAM_WORKSPACE_ID, {"allow", .type = PARAM_STRINGS},
                     {"deny", .type = PARAM_STRINGS}),
    .run = run_network,
};

/* A filter that has ended has lost its counts, and setting the fence starts another. */
static int run_log(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    cJSON *hosts;

    int r = find_workspace(call, &workspace, err);
    if (r < 0)
        return r;
    AUTO_RECORD struct record record = record_copy(&workspace->record);
    if (record.network != NETWORK_ALLOWLIST)
        json_set_format(call->result, "note",
                        "Connections are counted only under an allow-list, which %s does not have.",
                        record.name);
    else if (record.state == WORKSPACE_RUNNING && workspace_join(workspace, IGNORE_ERROR) == 0 &&
             traffic_collect(&record, err) < 0) {
        json_set_format(call->result, "note", "The latest counts are missing: %s.", err->message);
        apply_or_log(workspace);
    }
    if ((r = traffic_list(&record, &hosts, err)) == 0)
        json_set(call->result, "hosts", hosts);
    return r;
}

static const struct tool admin_network_log_tool = {
    .name = "admin_network_log",
    .access = TOOL_FOR_OWNER,
    .hints = TOOL_READ_ONLY,
    .params = PARAMS(PARAM_WORKSPACE_ID),
    .run = run_log,
};

static int run_learn(struct call *call, struct error *err)
{
    cJSON *hosts = cJSON_AddArrayToObject(call->result, "hosts");

    int r = packages_learn(true, err);
    if (r == 0)
        apply_to_all();
    return r ?: packages_list(hosts, err);
}

static const struct tool admin_network_learn_tool = {
    .name = "admin_network_learn",
    .access = TOOL_FOR_OWNER,
    .params = (const struct param[]){{0}},
    .run = run_learn,
};

static void keep_log(const struct record *record)
{
    struct error err;
    SCOPED_TIMEOUT(LAST_LOG_TIMEOUT_MS);

    if (record->network == NETWORK_ALLOWLIST && record->kind == KIND_WORKSPACE &&
        traffic_collect(record, &err) < 0)
        log_line("the network log of %s lacks its latest counts: %s", record->name, err.message);
}

static void forget(UNUSED struct workspace *workspace)
{
    allowed_tidy(IGNORE_ERROR); /* or the next to be pruned does it */
}

/* clang-format off */
static const struct setting network_table[] = {
    {"BERTH_ALLOW", SETTING_TEXT, &allowed_setting, .flags = SETTING_LIVE,
     .check = allowed_check, .changed = follow_setting,
     .help = "what every workstation and task may reach: addresses such as 10.0.0.0/8:443 or "
             "host:5432, and under an allow-list names such as *.example.com or `packages`"},
    {0},
};
/* clang-format on */

const struct feature network_feature = {
    .name = "network",
    .tools = TOOLS(&admin_network_tool, &admin_network_log_tool, &admin_network_learn_tool),
    .verbs = CLI_VERBS(&network_verb),
    .settings = network_table,
    .migrations =
        MIGRATIONS("CREATE TABLE network_allowed ("
                   "  workspace_id TEXT NOT NULL, target TEXT NOT NULL,"
                   "  PRIMARY KEY (workspace_id, target))",
                   "CREATE TABLE network_log ("
                   "  workspace_id TEXT NOT NULL, outcome TEXT NOT NULL, host TEXT NOT NULL,"
                   "  port INTEGER NOT NULL, count INTEGER NOT NULL, last_ms INTEGER NOT NULL,"
                   "  PRIMARY KEY (workspace_id, outcome, host, port));"
                   "CREATE TABLE network_packages ("
                   "  image TEXT NOT NULL, target TEXT NOT NULL, PRIMARY KEY (image, target))"),
    .part_size = sizeof(struct part),
    .starting = learn_if_needed,
    .will_stop = keep_log,
    .pruned = forget,
    .allowed = add_allowed,
    .host_changed = apply_to_all,
    .apply_fence = apply_carried,
    .watch = catch_up,
};
