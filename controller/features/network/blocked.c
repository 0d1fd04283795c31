#include "controller/features/network/blocked.h"

#include "controller/backend/fence_target.h"
#include "controller/base/database.h"
#include "controller/features/network/allowed.h"
#include "controller/features/network/traffic.h"
#include "controller/workspace/workspace.h"

#define COLLECT_TIMEOUT_MS 10000
#define COLLECTORS_MAX 8
#define REFUSALS_READ_MAX "2000"
#define BLOCKED_MAX 200

static const char refusals_sql[] =
    "SELECT workspace_id, host, port, count,"
    "    strftime('%Y-%m-%dT%H:%M:%SZ', last_ms / 1000, 'unixepoch') AS last"
    "  FROM network_log WHERE outcome = 'refused' AND (:id IS NULL OR workspace_id = :id)"
    "  ORDER BY last_ms DESC LIMIT " REFUSALS_READ_MAX;

static bool has_allow_list(const struct workspace *workspace)
{
    return workspace && workspace_is_kept(workspace) &&
           workspace->record.network == NETWORK_ALLOWLIST;
}

/* A filter that does not answer keeps its counts for the next time. */
static void collect(void *workspace)
{
    AUTO_RECORD struct record record = record_copy(&((struct workspace *)workspace)->record);
    SCOPED_TIMEOUT(COLLECT_TIMEOUT_MS);

    traffic_collect(&record, IGNORE_ERROR);
}

static void collect_all(const struct workspace *only)
{
    AUTO(workspaces_release) struct workspace **all = workspaces_hold_all();
    AUTO_GROUP struct fiber_group collectors = {0};

    for (struct workspace **each = all; *each; each++)
        if ((!only || only == *each) && has_allow_list(*each) && (*each)->link.up &&
            fiber_group_wait(&collectors, COLLECTORS_MAX - 1) == 0)
            fiber_start(&collectors, collect, *each);
    fiber_group_wait(&collectors, 0);
}

/*
 * A workstation chooses the text, and the owner may allow it with one click. So it must mean one
 * name, or one port of one address, and never a word such as `all`.
 */
static bool target_of(const cJSON *refusal, struct fence_target *target)
{
    const char *host = json_get_string(refusal, "host") ?: "";
    int port = (int)json_get_int(refusal, "port", 0);
    AUTO_FREE char *text = !port               ? xstrdup(host)
                           : strchr(host, ':') ? xasprintf("[%s]:%d", host, port)
                                               : xasprintf("%s:%d", host, port);

    if (!strpbrk(host, ".:") || fence_target_parse(slice_of(text), target, IGNORE_ERROR) < 0)
        return false;
    return target->kind == TARGET_NAME ||
           (port && (target->kind == TARGET_RANGE || target->kind == TARGET_HOST));
}

static bool is_allowed(const cJSON *entries, const struct fence_target *wanted)
{
    struct fence_target open;
    const cJSON *entry;

    cJSON_ArrayForEach(entry, entries) {
        struct slice text = slice_of(json_get_string(entry, "target"));

        /* A name that was only looked up has its answer once any of its ports is open. */
        if (fence_target_parse(text, &open, IGNORE_ERROR) < 0)
            continue;
        if (!wanted->first_port)
            open.first_port = open.last_port = 0;
        if (fence_target_covers(&open, wanted))
            return true;
    }
    return false;
}

/* `lists` keeps what each workspace is allowed, by its id. */
static int add_if_blocked(const cJSON *refusal, cJSON *lists, cJSON *blocked, struct error *err)
{
    const struct workspace *workspace = workspace_by_id(json_get_string(refusal, "workspace_id"));
    char text[FENCE_TARGET_TEXT_SIZE];
    struct fence_target target;

    if (!has_allow_list(workspace) || !target_of(refusal, &target))
        return 0;

    AUTO_RECORD struct record record = record_copy(&workspace->record);
    cJSON *entries = json_get(lists, record.id);
    if (!entries) {
        int r = allowed_list_in_full(&record, true, &entries, err);
        if (r < 0)
            return r;
        json_set(lists, record.id, entries);
    }
    if (!is_allowed(entries, &target))
        JSON_SET(json_append_object(blocked), {"workspace", json_string(record.name)},
                 {"workspaceId", json_string(record.id)},
                 {"target", json_string(fence_target_format(&target, text))},
                 {"isAddress", json_bool(target.kind != TARGET_NAME)},
                 {"count", json_int(json_get_int(refusal, "count", 0))},
                 {"last", json_string(json_get_string(refusal, "last"))});
    return 0;
}

static int run_blocked(struct call *call, struct error *err)
{
    AUTO(workspace_let_go) struct workspace *only = NULL;
    AUTO_JSON cJSON *refusals = NULL, *lists = cJSON_CreateObject();
    const cJSON *refusal;

    int r = arg_given(call, "workspace_id")
                ? workspace_of_call(call, WORKSPACE_MUST_EXIST, &only, err)
                : 0;
    if (r < 0)
        return r;
    if (!arg_bool(call, "stored"))
        collect_all(only);

    AUTO_JSON cJSON *params = JSON_OF({"id", only ? json_string(only->record.id) : NULL});
    r = database_query(refusals_sql, params, &refusals, err);
    call_set_result(call, cJSON_CreateArray());
    cJSON_ArrayForEach(refusal, refusals)
        if (r == 0 && cJSON_GetArraySize(call->result) < BLOCKED_MAX)
            r = add_if_blocked(refusal, lists, call->result, err);
    return r;
}

const struct tool admin_network_blocked_tool = {
    .name = "admin_network_blocked",
    .access = TOOL_FOR_OWNER,
    .hints = TOOL_READ_ONLY,
    .params = PARAMS(PARAM_WORKSPACE_ID, {.name = "stored", .type = PARAM_BOOL}),
    .run = run_blocked,
};
