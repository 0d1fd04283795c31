#include "controller/workspace/storage.h"

#include "controller/backend/backend.h"

#define REPORT_TIMEOUT_MS (10 * 1000)

/* On a copy, since the caller need not hold the lock. Folders are found without their engine. */
static int find_missing(const struct record *record, struct buf *missing, struct error *err)
{
    const struct backend *backend = backend_named(record->backend);
    AUTO_RECORD struct record copy = record_copy(record);

    if (copy.storage == STORAGE_NONE)
        return 0;
    int r = copy.storage == STORAGE_BIND ? 0 : backend->prepare(&copy, err);
    return r ?: backend->find_storage(&copy, missing, err);
}

int storage_check(const struct record *record, struct error *err)
{
    AUTO_BUF struct buf missing = {0};

    int r = find_missing(record, &missing, err);
    if (r < 0 || !missing.len)
        return r;
    return error_set(err, ENODATA,
                     "the files of %s are missing: %s. The owner must put that back, or run `berth "
                     "workspace %s %s --make-missing` to go on with an empty one in its place",
                     record->name, buf_string(&missing),
                     record->state == WORKSPACE_DESTROYED ? "restore" : "recreate", record->name);
}

void storage_report_missing(const struct record *record, cJSON *reply, const char *key)
{
    struct error err;
    SCOPED_TIMEOUT(REPORT_TIMEOUT_MS);

    int r = storage_check(record, &err);
    if (r == -ENODATA)
        json_set_string(reply, key, err.message);
    else if (r < 0 && !json_get(reply, key))
        json_set_format(reply, key, "cannot tell whether its files are there: %s", err.message);
}

int storage_forget_lost_systems(struct record *record, struct error *err)
{
    AUTO_RECORD struct record without = record_copy(record);
    AUTO_BUF struct buf all = {0}, others = {0};

    record_set(&without.system, NULL);
    record_set(&without.old_systems, NULL);
    int r = find_missing(record, &all, err) ?: find_missing(&without, &others, err);
    if (r == 0 && all.len > others.len)
        record_assign(record, &without);
    return r;
}

int storage_make(const struct record *record, struct error *err)
{
    return record->kind == KIND_SANDBOX ? 0
                                        : backend_named(record->backend)->make_storage(record, err);
}

int storage_chown(const struct record *record, struct error *err)
{
    int r = record->kind == KIND_SANDBOX
                ? 0
                : backend_named(record->backend)->chown_storage(record, err);

    if (r < 0)
        return error_wrap(err, r, "cannot give its files to the user of the %s profile",
                          profile_names[record->profile]);
    return 0;
}
