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

/* How much of a denied target an allowed one opens. */
enum share {
    SHARE_NONE,
    SHARE_PART,
    SHARE_ALL
};

static struct fence_target target_of(const char *spelling)
{
    struct fence_target target = {0};

    fence_target_parse(slice_of(spelling), &target, IGNORE_ERROR);
    return target;
}

static enum share share_of(struct fence_target allowed, struct fence_target denied)
{
    /* A name alone opens a port other than the web's only for TLS and HTTP. */
    bool is_only_web = allowed.kind == TARGET_NAME && !allowed.first_port && denied.first_port &&
                       denied.first_port != HTTP_PORT && denied.first_port != HTTPS_PORT;

    if (fence_target_covers(&allowed, &denied))
        return is_only_web ? SHARE_PART : SHARE_ALL;
    if (allowed.first_port && denied.first_port &&
        (allowed.last_port < denied.first_port || denied.last_port < allowed.first_port))
        return SHARE_NONE;
    allowed.first_port = denied.first_port = 0;
    return fence_target_covers(&allowed, &denied) || fence_target_covers(&denied, &allowed)
               ? SHARE_PART
               : SHARE_NONE;
}

static const char *remedy_for(const cJSON *entry)
{
    const char *source = json_get_string(entry, "source");

    return is_own(entry)                    ? "deny that"
           : streq(source, SOURCE_PACKAGES) ? "it is in the set packages, so take that back"
           : streq(source, SOURCE_SECRET)   ? "it has a secret, so remove that"
                                            : "take that out of BERTH_ALLOW";
}

static bool lies_within(const char *target, const char *denied)
{
    struct fence_target narrow = target_of(target), wide = target_of(denied);

    return fence_target_covers(&wide, &narrow);
}

/* Moves the workspace's own targets that lie within `denied` from `entries` to `removed`. */
static void take_back(const char *denied, cJSON *entries, cJSON *removed)
{
    for (cJSON *entry = entries->child, *next; entry; entry = next) {
        next = entry->next;
        if (is_own(entry) && lies_within(json_get_string(entry, "target"), denied)) {
            json_append_string(removed, json_get_string(entry, "target"));
            cJSON_Delete(cJSON_DetachItemViaPointer(entries, entry));
        }
    }
}

/* Denying only takes back what was allowed, so it must not seem to close what stays open. */
static int check_closed(const struct record *record, const char *denied, const cJSON *left,
                        const cJSON *removed, struct buf *note, struct error *err)
{
    bool has_effect = false, has_packages = allowed_has_packages(left);
    const cJSON *entry;

    cJSON_ArrayForEach(entry, removed)
        has_effect |= lies_within(json_as_string(entry), denied);
    cJSON_ArrayForEach(entry, left) {
        const char *target = json_get_string(entry, "target");
        enum share share = share_of(target_of(target), target_of(denied));

        if (!share || (!has_packages && streq(json_get_string(entry, "source"), SOURCE_PACKAGES)))
            continue;
        if (share == SHARE_ALL || !has_effect)
            return error_set(
                err, EINVAL, "nothing was denied: %s%s would stay open, since %s is allowed; %s",
                share == SHARE_ALL ? "" : "part of ", denied, target, remedy_for(entry));
        buf_printf(note, "%sPart of %s stays open, since %s is allowed; %s.", note->len ? "\n" : "",
                   denied, target, remedy_for(entry));
    }
    if (has_effect)
        return 0;
    return error_set(err, ENOENT,
                     "%s is not among the targets allowed for %s%s; see `berth network ls %s`",
                     denied, record->name,
                     record->network == NETWORK_BRIDGE
                         ? ", and the public internet cannot be denied but by an allow-list"
                         : "",
                     record->name);
}

int allowed_remove(const struct record *record, const cJSON *typed, struct buf *note,
                   struct error *err)
{
    AUTO_JSON cJSON *targets = cJSON_CreateArray(), *removed = cJSON_CreateArray(), *entries = NULL;
    const cJSON *denied;

    int r = normalize_all(typed, targets, err) ?: allowed_list_in_full(record, true, &entries, err);
    if (r < 0)
        return r;
    cJSON_ArrayForEach(denied, targets)
        take_back(json_as_string(denied), entries, removed);
    cJSON_ArrayForEach(denied, targets)
        r = r ?: check_closed(record, json_as_string(denied), entries, removed, note, err);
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
