#include "controller/features/network/network.h"

#include "controller/backend/fence_target.h"
#include "controller/base/settings.h"
#include "controller/features/network/allowed.h"
#include "controller/features/network/blocked.h"
#include "controller/features/network/packages.h"
#include "controller/features/network/traffic.h"
#include "controller/features/network/upkeep.h"
#include "controller/workspace/lifecycle.h"
#include "lib/base/log.h"

#define LAST_LOG_TIMEOUT_MS 10000

static int change(struct workspace *workspace, struct call *call, struct error *err)
{
    const cJSON *allow = json_get(call->args, "allow"), *deny = json_get(call->args, "deny");
    AUTO_BUF struct buf still_open = {0};
    struct error why;
    SCOPED_SHIELD(); /* what is stored must be in force */

    int r = allow ? allowed_add(&workspace->record, allow, err)
                  : allowed_remove(&workspace->record, deny, &still_open, err);
    if (r < 0)
        return r;
    if (still_open.len)
        json_set_string(call->result, "note", buf_string(&still_open));
    if (allow && upkeep_lacks_packages(&workspace->record) && packages_learn(false, &why) < 0)
        json_set_format(call->result, "note", "The set packages is empty: %s.", why.message);
    if (!workspace->link.up && workspace->record.state == WORKSPACE_RUNNING)
        r = workspace_join(workspace, err);
    r = r == 0 || r == -ESRCH ? upkeep_apply(workspace, err) : r;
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
        upkeep_apply_or_log(workspace);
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
        upkeep_apply_to_all();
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
     .check = allowed_check, .changed = upkeep_follow_setting,
     .help = "what every workstation and task may reach: addresses such as 10.0.0.0/8:443 or "
             "host:5432, and under an allow-list names such as *.example.com or `packages`"},
    {0},
};
/* clang-format on */

const struct feature network_feature = {
    .name = "network",
    .tools = TOOLS(&admin_network_tool, &admin_network_log_tool, &admin_network_blocked_tool,
                   &admin_network_learn_tool),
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
    .part_size = sizeof(struct upkeep),
    .starting = upkeep_learn_if_needed,
    .will_stop = keep_log,
    .pruned = forget,
    .allowed = upkeep_add_allowed,
    .host_changed = upkeep_apply_to_all,
    .apply_fence = upkeep_apply_carried,
    .watch = upkeep_catch_up,
};
