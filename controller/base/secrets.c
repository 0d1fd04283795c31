#include "controller/base/secrets.h"

#include "controller/base/data_dir.h"
#include "controller/base/database.h"
#include "controller/base/process.h"
#include "controller/base/settings.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/io/stream.h"

#define FILE_NAME "secrets.json"
#define FILE_VERSION 1
#define FILE_MAX (16 * MIB)
#define KEYRING_VALUE_MAX (8 * KIB - 1) /* secret-tool cuts what is longer */
#define KEYRING_TIMEOUT_MS (40 * 1000)  /* it may be asking the owner for a password */
#define RETRY_MS_MIN 500
#define RETRY_MS_MAX (10 * 1000)

char *secrets_store;

static cJSON *entries; /* by name: {endpoint, plain, value}, with no value if the keyring has it */
static cJSON *unsaved; /* by name: {endpoint, value, why}, which come before `entries` */
static cJSON *fetched; /* by name: values that the keyring has already given */
static struct fiber_lock changing;
static struct fiber_group retrying;

int secrets_load(struct error *err)
{
    AUTO_FREE char *path = settings_data_path(FILE_NAME);
    AUTO_JSON cJSON *file = NULL;

    fetched = cJSON_CreateObject();
    unsaved = cJSON_CreateObject();
    int r = json_load(path, FILE_MAX, &file, err);
    if (r == -ENOENT)
        entries = cJSON_CreateObject();
    if (r < 0 && r != -EINVAL)
        return r == -ENOENT ? 0 : r;
    if (json_get_int(file, "version", 0) != FILE_VERSION ||
        !cJSON_IsObject(json_get(file, "secrets")))
        return error_set(err, EINVAL,
                         "%s is damaged, or is from a later Berth; restore it or move it away",
                         path);
    entries = cJSON_DetachItemViaPointer(file, json_get(file, "secrets"));
    return 0;
}

struct saving {
    const char *path;
    struct slice text;
};

static int write_file(void *argument, struct error *err)
{
    const struct saving *saving = argument;

    return fs_replace(saving->path, saving->text, 0600, err);
}

/* Takes `changed`, which comes into force once it is on disk. */
static int commit(cJSON *changed, struct error *err)
{
    AUTO_FREE char *path = settings_data_path(FILE_NAME);
    AUTO_JSON cJSON *file = JSON_OF({"version", json_int(FILE_VERSION)}, {"secrets", changed});
    AUTO_BUF struct buf text = BUF_LIMITED(FILE_MAX);

    json_print(&text, file);
    int r = buf_check(&text, path, err)
                ?: fiber_offload(write_file, &(struct saving){path, buf_slice(&text)}, err);
    if (r == 0) {
        cJSON_Delete(entries);
        entries = cJSON_DetachItemViaPointer(file, changed);
    }
    return r;
}

static const cJSON *find(const char *name)
{
    return json_get(unsaved, name) ?: json_get(entries, name);
}

static bool is_in_keyring(const cJSON *entry)
{
    return entry && !json_get(entry, "value");
}

const cJSON *secrets_find(const char *name, const char *endpoint)
{
    return streq(json_get_string(find(name), "endpoint"), endpoint) ? find(name) : NULL;
}

const char *secrets_unsaved(const char *name)
{
    return json_get_string(json_get(unsaved, name), "why");
}

const char *secrets_state(const char *name, const char *endpoint)
{
    return secrets_find(name, endpoint) ? "set"
           : find(name)                 ? "set for another endpoint"
                                        : "not set";
}

static int check_bound(const char *name, const char *endpoint, struct error *err)
{
    if (secrets_find(name, endpoint))
        return 0;
    return error_set(err, ENOKEY, "the secret %s is %s; the owner must run: berth secret set %s",
                     name, secrets_state(name, endpoint), name);
}

/* The desktop's keyring, through libsecret's secret-tool. A look-up fills `fetched`. */
static int ask_keyring(const char *verb, const char *name, const char *input, struct error *err)
{
    AUTO_FREE char *label = input ? xasprintf("--label=Berth: %s", name) : NULL;
    const char *argv[] = {"secret-tool", verb, "berth", database_instance(),
                          "name",        name, label,   NULL};
    AUTO_BUF struct buf output = BUF_LIMITED(KEYRING_VALUE_MAX + 1);
    AUTO_PROCESS struct process process = {0};
    AUTO_STREAM struct stream *tool = NULL;
    SCOPED_TIMEOUT(KEYRING_TIMEOUT_MS);

    if (slice_of(input).len > KEYRING_VALUE_MAX)
        return error_set(err, E2BIG, "%s is too long for the keyring; set BERTH_SECRET_STORE=file",
                         name);
    int theirs = stream_pair(&tool);
    if (theirs < 0)
        return error_sys(err, theirs, "cannot run secret-tool");
    int r = process_start(&(struct process_spec){argv, .fds = {theirs, theirs}}, &process, err);
    close(theirs);
    if (r < 0)
        return r;

    stream_write(tool, slice_of(input));
    stream_finish(tool);
    if (stream_read_all(tool, &output) < 0 || process_wait(&process) != 0)
        return error_set(err, EIO, "the keyring is locked or absent, or lacks %s", name);
    if (streq(verb, "lookup"))
        json_set_string(fetched, name, buf_string(&output) ?: "");
    return 0;
}

static int fetch_from_keyring(const char *name, struct error *err)
{
    int r = fiber_lock(&changing);

    if (r < 0)
        return error_sys(err, r, "cannot read the secret %s", name);
    if (is_in_keyring(find(name)) && !json_get(fetched, name))
        r = ask_keyring("lookup", name, NULL, err);
    fiber_unlock(&changing);
    return r;
}

int secrets_get(const char *name, const char *endpoint, char **value, struct error *err)
{
    int r = check_bound(name, endpoint, err);

    if (r == 0 && is_in_keyring(find(name)) && !json_get(fetched, name))
        r = fetch_from_keyring(name, err) ?: check_bound(name, endpoint, err);
    if (r == 0)
        *value = xstrdup(json_get_string(find(name), "value")
                             ?: json_get_string(fetched, name) ?: "");
    return r;
}

static void clear_from_keyring(const char *name)
{
    struct error err;

    cJSON_DeleteItemFromObjectCaseSensitive(fetched, name);
    if (ask_keyring("clear", name, NULL, &err) < 0)
        log_line("an old value stays in the keyring: %s", err.message);
}

static int store(const char *name, const char *endpoint, const char *value, bool plain,
                 struct error *err)
{
    bool insist = streq(secrets_store, "keyring");
    bool has_bus = getenv("DBUS_SESSION_BUS_ADDRESS"); /* on which a keyring could be */
    bool wanted = insist || (streq(secrets_store, "auto") && has_bus);
    bool was_in_keyring = is_in_keyring(json_get(entries, name));

    bool in_keyring = wanted && ask_keyring("store", name, value, err) == 0;
    if (insist && !in_keyring)
        return error_wrap(err, EIO, "BERTH_SECRET_STORE is keyring");

    cJSON *changed = cJSON_Duplicate(entries, true);
    json_set(changed, name,
             JSON_OF({"endpoint", json_string(endpoint)}, {"plain", plain ? json_bool(true) : NULL},
                     {"value", in_keyring ? NULL : json_string(value)}));
    int r = commit(changed, err);
    if (r == 0 && in_keyring)
        json_set_string(fetched, name, value);
    else if (r == 0 && was_in_keyring)
        clear_from_keyring(name);
    return r;
}

int secrets_set(const char *name, const char *endpoint, const char *value, bool plain,
                struct error *err)
{
    SCOPED_CHANGE(&changing);

    return store(name, endpoint, value, plain, err);
}

/* With the lock held. */
static void save_unsaved(void)
{
    struct error err;

    for (cJSON *entry = unsaved->child, *next; entry; entry = next) {
        int r;

        next = entry->next;
        do
            r = store(entry->string, json_get_string(entry, "endpoint"),
                      json_get_string(entry, "value"), false, &err);
        while (r == -ENOSPC && data_dir_spend_reserve(false));
        if (r < 0)
            json_set_string(entry, "why", err.message);
        else
            cJSON_Delete(cJSON_DetachItemViaPointer(unsaved, entry));
    }
}

static void retry_saving(UNUSED void *unused)
{
    for (int64_t pause = RETRY_MS_MIN; unsaved->child && fiber_sleep(pause) == 0;
         pause = MIN(2 * pause, RETRY_MS_MAX)) {
        SCOPED_CHANGE(&changing);
        save_unsaved();
    }
}

void secrets_keep(const char *name, const char *endpoint, const char *value)
{
    SCOPED_CHANGE(&changing);

    json_set(unsaved, name,
             JSON_OF({"endpoint", json_string(endpoint)}, {"value", json_string(value)}));
    save_unsaved();
    if (!secrets_unsaved(name))
        return;
    log_line("%s is kept in memory until it can be saved: %s", name, secrets_unsaved(name));
    if (!retrying.count)
        fiber_start(&retrying, retry_saving, NULL);
}

void secrets_unload(void)
{
    const cJSON *entry;

    fiber_group_stop(&retrying);
    SCOPED_CHANGE(&changing);
    if (unsaved)
        save_unsaved();
    cJSON_ArrayForEach(entry, unsaved)
        log_line("%s is lost, since it could not be saved: %s", entry->string,
                 json_get_string(entry, "why"));
    cJSON_Delete(TAKE_PTR(entries));
    cJSON_Delete(TAKE_PTR(unsaved));
    cJSON_Delete(TAKE_PTR(fetched));
}

int secrets_bind(const char *prefix, const char *endpoint, struct error *err)
{
    SCOPED_CHANGE(&changing);
    AUTO_JSON cJSON *changed = cJSON_Duplicate(entries, true);
    bool any = false;
    cJSON *entry;

    cJSON_ArrayForEach(entry, changed) {
        if (skip_prefix(entry->string, prefix) && !json_get_string(entry, "endpoint")) {
            json_set_string(entry, "endpoint", endpoint);
            any = true;
        }
    }
    return any ? commit(TAKE_PTR(changed), err) : 0;
}

int secrets_remove(const char *name, struct error *err)
{
    SCOPED_CHANGE(&changing);
    bool was_in_keyring = is_in_keyring(json_get(entries, name));

    if (!find(name))
        return error_set(err, ENOKEY, "there is no secret %s; see `berth secret ls`", name);
    AUTO_JSON cJSON *changed = cJSON_Duplicate(entries, true);
    cJSON_DeleteItemFromObjectCaseSensitive(changed, name);
    int r = json_get(entries, name) ? commit(TAKE_PTR(changed), err) : 0;
    if (r == 0)
        cJSON_DeleteItemFromObjectCaseSensitive(unsaved, name);
    if (r == 0 && was_in_keyring)
        clear_from_keyring(name);
    return r;
}

void secrets_remove_plain(const char *prefix)
{
    AUTO_JSON cJSON *before = cJSON_Duplicate(entries, true);
    const cJSON *entry;

    cJSON_ArrayForEach(entry, before)
        if (skip_prefix(entry->string, prefix) &&
            json_get_bool(find(entry->string), "plain", false))
            secrets_remove(entry->string, IGNORE_ERROR);
}

cJSON *secrets_list(const char *prefix)
{
    cJSON *list = cJSON_CreateArray();
    const cJSON *entry;

    cJSON_ArrayForEach(entry, entries) {
        if (skip_prefix(entry->string, prefix))
            JSON_SET(json_append_object(list), {"name", json_string(entry->string)},
                     {"store", json_string(is_in_keyring(entry) ? "keyring" : "file")},
                     {"endpoint", json_string(json_get_string(entry, "endpoint"))});
    }
    return list;
}
