#include "controller/features/network/allowed.h"

#include "controller/backend/fence_target.h"
#include "controller/base/database.h"
#include "controller/base/feature.h"
#include "controller/features/network/packages.h"
#include "lib/protocol/name_filter.h"

#define TARGETS_MAX 100

char *allowed_setting;

/* Appends the targets of a list, each in its one spelling. */
static int normalize(const char *list, cJSON *targets, struct error *err)
{
    char text[FENCE_TARGET_TEXT_SIZE];
    struct fence_target target;
    struct slice entry;

    for (struct slice rest = slice_of(list); fence_target_next(&rest, &entry);) {
        int r = fence_target_parse(entry, &target, err);
        if (r < 0)
            return r;
        if (cJSON_GetArraySize(targets) == TARGETS_MAX)
            return error_set(err, E2BIG, "that is more than %d targets; use ranges", TARGETS_MAX);
        json_append_string(targets, fence_target_format(&target, text));
    }
    return 0;
}

static int normalize_all(const cJSON *typed, cJSON *targets, struct error *err)
{
    const cJSON *list;
    int r = 0;

    cJSON_ArrayForEach(list, typed)
        r = r ?: normalize(json_as_string(list), targets, err);
    return r < 0 || targets->child
               ? r
               : error_set(err, EINVAL, "name a target, such as api.example.com or host:5432");
}

int allowed_check(const char *list, struct error *err)
{
    AUTO_JSON cJSON *targets = cJSON_CreateArray();

    return normalize(list, targets, err);
}

static int query(const char *sql, const struct record *record, const cJSON *targets, cJSON **rows,
                 struct error *err)
{
    AUTO_JSON cJSON *params = cJSON_CreateObject();

    json_set_string(params, "id", record->id);
    json_set(params, "targets", cJSON_Duplicate(targets, true));
    return database_query(sql, params, rows, err);
}

int allowed_list(const struct record *record, cJSON **entries, struct error *err)
{
    static const char sql[] =
        "SELECT value AS target, '" SOURCE_SETTING "' AS source FROM json_each(:targets);"
        "SELECT target, '" SOURCE_WORKSPACE "' AS source FROM network_allowed"
        "  WHERE workspace_id = :id ORDER BY rowid";
    AUTO_JSON cJSON *for_all = cJSON_CreateArray();

    return normalize(allowed_setting, for_all, err) ?: query(sql, record, for_all, entries, err);
}

bool allowed_has_packages(const cJSON *entries)
{
    const cJSON *entry;

    cJSON_ArrayForEach(entry, entries)
        if (streq(json_get_string(entry, "target"), FENCE_PACKAGES))
            return true;
    return false;
}

static void add_entries(cJSON *entries, const cJSON *targets, const char *source)
{
    const cJSON *target;

    cJSON_ArrayForEach(target, targets)
        JSON_SET(json_append_object(entries), {"target", json_string(json_as_string(target))},
                 {"source", json_string(source)});
}

int allowed_list_in_full(const struct record *record, bool with_carried, cJSON **entries,
                         struct error *err)
{
    AUTO_JSON cJSON *all = NULL, *learnt = cJSON_CreateArray(), *carried = cJSON_CreateArray();

    int r = allowed_list(record, &all, err);
    if (r == 0 && allowed_has_packages(all))
        r = packages_list(learnt, err);
    if (r < 0 || (with_carried && (r = FEATURES_ASK(carried, record, carried, err)) < 0))
        return r;
    add_entries(all, learnt, SOURCE_PACKAGES);
    add_entries(all, carried, SOURCE_SECRET);
    *entries = TAKE_PTR(all);
    return 0;
}

static bool is_own(const cJSON *entry)
{
    return streq(json_get_string(entry, "source"), SOURCE_WORKSPACE);
}

int allowed_add(const struct record *record, const cJSON *typed, struct error *err)
{
    AUTO_JSON cJSON *targets = cJSON_CreateArray(), *entries = NULL;
    const cJSON *entry;

    int r = normalize_all(typed, targets, err) ?: allowed_list(record, &entries, err);
    int count = cJSON_GetArraySize(targets);
    cJSON_ArrayForEach(entry, entries)
        count += is_own(entry);
    if (r == 0 && count > TARGETS_MAX)
        return error_set(err, E2BIG, "a workspace may have %d targets; deny some, and use ranges",
                         TARGETS_MAX);
    return r
               ?: query("INSERT OR IGNORE INTO network_allowed"
                        "  SELECT :id, value FROM json_each(:targets)",
                        record, targets, NULL, err);
}

static bool covers(const char *outer, const char *inner)
{
    struct fence_target wide, narrow;

    return fence_target_parse(slice_of(outer), &wide, IGNORE_ERROR) == 0 &&
           fence_target_parse(slice_of(inner), &narrow, IGNORE_ERROR) == 0 &&
           fence_target_covers(&wide, &narrow);
}

/* Taking back a name's port ends what only that allowed: any protocol but the web's. */
static bool keeps_open(const char *target, const char *denied)
{
    struct fence_target wide, narrow;

    return covers(target, denied) &&
           !(fence_target_parse(slice_of(target), &wide, IGNORE_ERROR) == 0 &&
             fence_target_parse(slice_of(denied), &narrow, IGNORE_ERROR) == 0 &&
             wide.kind == TARGET_NAME && !wide.first_port && narrow.first_port &&
             narrow.first_port != HTTP_PORT && narrow.first_port != HTTPS_PORT);
}

static const char *remedy_for(const cJSON *entry)
{
    const char *source = json_get_string(entry, "source");

    return is_own(entry)                    ? "deny that"
           : streq(source, SOURCE_PACKAGES) ? "it is in the set packages, so take that back"
           : streq(source, SOURCE_SECRET)   ? "it has a secret, so remove that"
                                            : "take that out of BERTH_ALLOW";
}

/* Denying only takes back what was allowed, so it must not seem to close what stays open. */
static int choose_removed(const struct record *record, const char *denied, const cJSON *entries,
                          cJSON *removed, struct error *err)
{
    const cJSON *entry;
    bool found = false;

    cJSON_ArrayForEach(entry, entries) {
        const char *target = json_get_string(entry, "target");

        if (is_own(entry) && covers(denied, target)) {
            json_append_string(removed, target);
            found = true;
        } else if (keeps_open(target, denied)) {
            return error_set(err, EINVAL, "%s would stay open, since %s is allowed; %s", denied,
                             target, remedy_for(entry));
        }
    }
    if (found)
        return 0;
    return error_set(err, ENOENT,
                     "%s is not among the targets allowed for %s%s; see `berth network ls %s`",
                     denied, record->name,
                     record->network == NETWORK_BRIDGE
                         ? ", and the public internet cannot be denied but by an allow-list"
                         : "",
                     record->name);
}

int allowed_remove(const struct record *record, const cJSON *typed, struct error *err)
{
    AUTO_JSON cJSON *targets = cJSON_CreateArray(), *removed = cJSON_CreateArray(), *entries = NULL;
    const cJSON *denied;

    int r = normalize_all(typed, targets, err) ?: allowed_list_in_full(record, true, &entries, err);
    cJSON_ArrayForEach(denied, targets)
        r = r ?: choose_removed(record, json_as_string(denied), entries, removed, err);
    return r
               ?: query("DELETE FROM network_allowed WHERE workspace_id = :id"
                        "  AND target IN (SELECT value FROM json_each(:targets))",
                        record, removed, NULL, err);
}

int allowed_tidy(struct error *err)
{
    return database_query(
        "DELETE FROM network_allowed WHERE workspace_id NOT IN (SELECT id FROM workspaces);"
        "DELETE FROM network_log WHERE workspace_id NOT IN (SELECT id FROM workspaces)",
        NULL, NULL, err);
}
