#include "controller/features/history/history.h"

#include "controller/audit/journal.h"
#include "controller/workspace/workspace.h"
#include "lib/base/output.h"
#include "lib/base/units.h"

#include <time.h>

#define HISTORY_DEFAULT 20
#define HISTORY_MAX 200
#define HISTORY_TEXT_BUDGET (16 * KIB) /* shared by the entries of one reply */
#define HISTORY_TEXT_MIN 80
#define QUERY_DEFAULT 50
#define QUERY_MAX 1000

/* Each half is read backwards from an index, so a long trail costs nothing. */
static const char history_sql[] =
    "SELECT entry FROM (SELECT * FROM ("
    "  SELECT * FROM (SELECT id, entry FROM audit WHERE workspace_id = :id AND read_only = 0"
    "    ORDER BY id DESC LIMIT :limit)"
    "  UNION ALL"
    "  SELECT * FROM (SELECT id, entry FROM audit WHERE workspace_id = :id AND read_only = 1"
    "    AND :all ORDER BY id DESC LIMIT :limit)"
    ") ORDER BY id DESC LIMIT :limit) ORDER BY id";

#define FILTERS                                                                                    \
    " (:workspace IS NULL OR workspace = :workspace COLLATE NOCASE OR workspace_id = :workspace)"  \
    " AND (:tool IS NULL OR tool GLOB :tool) AND (:who IS NULL OR who = :who)"                     \
    " AND (:client IS NULL OR json_extract(entry, '$.client') = :client COLLATE NOCASE)"           \
    " AND (:since IS NULL OR started_at >= :since) AND (:changes IS NOT 1 OR NOT read_only)"       \
    " AND (:failed IS NOT 1 OR outcome IN ('error', 'refused', 'interrupted')"                     \
    "  OR json_extract(entry, '$.exitCode') != 0 OR json_extract(entry, '$.cause') IS NOT NULL)"

static const char latest_sql[] = "SELECT entry FROM (SELECT id, entry FROM audit WHERE" FILTERS
                                 " AND id < coalesce(:before, 1e18) ORDER BY id DESC LIMIT :limit)"
                                 " ORDER BY id";

/* For a workspace that is given by its id, and so can be read from the index as a history is. */
#define LATEST_OF_WORKSPACE(read_only, wanted)                                                     \
    "SELECT * FROM (SELECT id, entry FROM audit WHERE workspace_id = :workspace"                   \
    " AND read_only = " read_only " AND id < coalesce(:before, 1e18) AND" FILTERS                  \
    " ORDER BY id DESC LIMIT " wanted ")"

static const char latest_of_workspace_sql[] =
    "SELECT entry FROM (SELECT * FROM (" LATEST_OF_WORKSPACE(
        "0",
        ":limit") " UNION ALL " LATEST_OF_WORKSPACE("1",
                                                    "iif(:changes IS 1, 0, :limit)") ") ORDER BY "
                                                                                     "id DESC "
                                                                                     "LIMIT "
                                                                                     ":limit) "
                                                                                     "ORDER BY id";

static const char following_sql[] =
    "SELECT entry FROM audit WHERE" FILTERS " AND sequence > :after AND sequence <= :upto"
    " AND (:running IS 1 OR outcome != 'running') ORDER BY sequence LIMIT :limit";

static cJSON *copy_of(const cJSON *entry, const char *key)
{
    return cJSON_Duplicate(json_get(entry, key), true);
}

static cJSON *cut_text(const char *text, size_t max)
{
    AUTO_BUF struct buf cut = {0};

    output_cut(&cut, slice_of(text ?: ""), max);
    return json_text(buf_slice(&cut));
}

static void add_history_item(cJSON *list, const cJSON *entry, size_t text_max)
{
    static const char *const copied[] = {"id",         "workspaceId", "tool",    "startedAt",
                                         "finishedAt", "outcome",     "exitCode"};
    cJSON *item = json_append_object(list), *arguments = json_get(entry, "arguments");
    AUTO_BUF struct buf printed = {0};

    for (size_t i = 0; i < ARRAY_SIZE(copied); i++)
        json_set(item, copied[i], copy_of(entry, copied[i]) ?: cJSON_CreateNull());
    cJSON_DeleteItemFromObjectCaseSensitive(arguments, "workspace_id");
    if (arguments && arguments->child)
        json_print(&printed, arguments);
    const char *command = json_get_string(arguments, "command") ?: buf_string(&printed);
    const char *errors = json_get_string(entry, "stderr") ?: json_get_string(entry, "error");
    JSON_SET(item, {"command", cut_text(command, text_max)},
             {"timedOut", json_bool(json_get_bool(entry, "timedOut", false))},
             {"stdout", cut_text(json_get_string(entry, "stdout"), text_max)},
             {"stderr", cut_text(errors, text_max)}, {"jobId", copy_of(entry, "jobId")},
             {"cause", copy_of(entry, "cause")});
}

/* On a full disk, what is stored can still be read, but *behind says that newer entries wait. */
static int query_stored(const char *sql, const cJSON *params, cJSON **entries, bool *behind,
                        struct error *err)
{
    int r = journal_sync(err);

    *behind = r == -ENOSPC;
    return r < 0 && !*behind ? r : journal_query(sql, params, entries, err);
}

/* A query asks for one entry more than it wants. This drops that one, and says if it was there. */
static bool drop_oldest(cJSON *entries, int64_t limit)
{
    bool more = cJSON_GetArraySize(entries) > limit;

    if (more)
        cJSON_DeleteItemFromArray(entries, 0);
    return more;
}

static int run_history(struct call *call, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    AUTO_JSON cJSON *entries = NULL;
    int64_t limit = arg_int(call, "limit", HISTORY_DEFAULT);
    const cJSON *entry;
    bool behind;

    int r = workspace_of_call(call, WORKSPACE_MUST_EXIST, &workspace, err);
    if (r < 0)
        return r;
    JSON_SET(call->args, {"id", json_string(workspace->record.id)}, {"limit", json_int(limit + 1)});
    if ((r = query_stored(history_sql, call->args, &entries, &behind, err)) < 0)
        return r;

    bool more = drop_oldest(entries, limit);
    size_t share = HISTORY_TEXT_BUDGET / 2 / (size_t)MAX(cJSON_GetArraySize(entries), 1);
    call_set_result(call, cJSON_CreateArray());
    cJSON_ArrayForEach(entry, entries)
        add_history_item(call->result, entry, MAX(share, HISTORY_TEXT_MIN));
    if (more)
        json_set_bool(call->result->child, "olderOmitted", true);
    if (behind)
        call_add_text(call, slice_of("The latest calls are missing: the host's disk is full."));
    return 0;
}

static const struct tool workspace_history_tool = {
    .name = "workspace_history",
    .group = "workspaces",
    .description =
        "Recent calls by any chat, with exit codes and the ends of their output, oldest first.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT,
    .params = PARAMS(PARAM_WORKSPACE_ID,
                     {"limit", PARAM_INT, "Default 20.", .min = 1, .max = HISTORY_MAX},
                     {"all", PARAM_BOOL, .description = "Include reads and polls."}),
    .run = run_history,
};

static bool parse_time(const char *text, int64_t *ms)
{
    static const char *const formats[] = {"%FT%T", "%F %T", "%FT%R", "%F %R",
                                          "%FT%H", "%F",    "%Y-%m"};

    for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
        struct tm fields = {.tm_mday = 1}, zone = {0};
        char *rest = strptime(text, formats[i], &fields);
        double fraction = rest && *rest == '.' ? strtod(rest, &rest) : 0;

        if (rest && *rest && strstr(formats[i], "%F") && formats[i][strlen("%F")])
            rest = strptime(rest, "%z", &zone);
        if (rest && !*rest && fraction < 1) {
            *ms = (timegm(&fields) - zone.tm_gmtoff) * 1000 + (int64_t)(fraction * 1000 + 0.5);
            return true;
        }
    }
    return false;
}

/* "2h" means that long ago. */
static int resolve_since(cJSON *args, struct error *err)
{
    const char *since = json_get_string(args, "since");
    char text[UNITS_TEXT_SIZE];
    int64_t when, age;

    if (!since)
        return 0;
    if (!parse_time(since, &when)) {
        if (units_parse_period(since, &age, err) < 0)
            return error_set(err, EINVAL,
                             "--since: %s. It also takes a UTC time such as 2026-01-31 or "
                             "2026-01-31T09:30",
                             err->message);
        when = wall_ms() - age;
    }
    json_set_string(args, "since", units_format_time(MAX(when, 0), text));
    return 0;
}

/*
 * With `after`, waits for what ends later, or with `running` begins. The result's `sequence` is the
 * next call's `after`.
 */
static int run_query(struct call *call, struct error *err)
{
    bool following = arg_given(call, "after");
    int64_t limit = arg_int(call, "limit", QUERY_DEFAULT);
    bool by_id = workspace_is_uuid(arg_string(call, "workspace") ?: "");
    cJSON *entries = NULL;
    bool behind = false;
    SCOPED_TIMEOUT(TOOL_WAIT_SECONDS * 1000); /* it cuts no query short */

    int64_t sequence = journal_wait(arg_int(call, "after", -1));
    json_set_int(call->args, "upto", sequence);
    json_set_int(call->args, "limit", following ? limit : limit + 1);
    int r = resolve_since(call->args, err);
    if (r == 0 && following)
        r = journal_sync(err) ?: journal_query(following_sql, call->args, &entries, err);
    else if (r == 0)
        r = query_stored(by_id ? latest_of_workspace_sql : latest_sql, call->args, &entries,
                         &behind, err);
    if (r < 0)
        return r;

    if (following && cJSON_GetArraySize(entries) == limit)
        sequence = json_get_int(cJSON_GetArrayItem(entries, (int)limit - 1), "sequence", sequence);
    JSON_SET(call->result, {"olderOmitted", json_bool(drop_oldest(entries, limit))},
             {"newerOmitted", json_bool(behind)}, {"sequence", json_int(sequence)},
             {"entries", entries});
    return 0;
}

static const struct tool audit_query_tool = {
    .name = "audit_query",
    .access = TOOL_FOR_OWNER,
    .hints = TOOL_READ_ONLY,
    .params = PARAMS(
        {.name = "workspace", .type = PARAM_STRING}, {.name = "tool", .type = PARAM_STRING},
        {"who", PARAM_STRING,
         .choices = CHOICES("http", "stdio", "cli", "dashboard", "workstation")},
        {.name = "client", .type = PARAM_STRING}, {.name = "since", .type = PARAM_STRING},
        {.name = "changes", .type = PARAM_BOOL}, {.name = "failed", .type = PARAM_BOOL},
        {.name = "after", .type = PARAM_INT}, {.name = "before", .type = PARAM_INT},
        {.name = "running", .type = PARAM_BOOL}, {"limit", PARAM_INT, .min = 1, .max = QUERY_MAX}),
    .run = run_query,
};

const struct feature history_feature = {
    .name = "history",
    .tools = TOOLS(&workspace_history_tool, &audit_query_tool),
    .verbs = CLI_VERBS(&audit_verb),
    .watch = job_ends_follow,
};
