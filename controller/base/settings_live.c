/* How a running controller follows edits to its env file, and meets a client's own settings. */
#include "controller/base/settings.h"

#include "controller/base/env_file.h"
#include "controller/base/environment.h"
#include "lib/base/log.h"
#include "lib/io/fiber.h"

#include <libgen.h>
#include <sys/inotify.h>
#include <sys/stat.h>

/* An editor may empty or remove a file before it writes the new one. */
#define SAVE_PAUSE_MS 100
#define SAVE_PAUSES_MAX 10
#define SAVE_EVENTS (IN_CLOSE_WRITE | IN_MOVE | IN_DELETE)

#define RESTART "run `berth stop`, and the next command starts a new controller; jobs run on"

static struct {
    struct buf text; /* as last read; or why it could not be */
    cJSON *values;   /* of the last text that had no mistake */
    struct error mistake;
    struct buf applied; /* the names of which the owner has not been told */
    bool spares_workstations;
    struct fiber_lock lock;
} file;

static void add_name(struct buf *names, const char *name)
{
    buf_printf(names, "%s%s", names->len ? ", " : "", name);
}

static const cJSON *file_values(void)
{
    return file.values ?: settings.from_file;
}

static bool is_as_in_file(const struct setting *setting)
{
    return streq(settings_value(setting),
                 json_get_string(file_values(), setting->name) ?: settings_default(setting));
}

static void apply_changes(void)
{
    FOR_EACH_SETTING(setting) {
        if (!(setting->flags & SETTING_LIVE) || settings_given_outside_file(setting) ||
            is_as_in_file(setting))
            continue;
        settings_set(setting, json_get_string(file.values, setting->name));
        settings.changes++;
        log_line("applied %s from %s", setting->name, settings.env_file);
        if (!settings_list_has(buf_string(&file.applied), setting->name))
            add_name(&file.applied, setting->name);
        file.spares_workstations |= (setting->flags & SETTING_AT_CREATION) != 0;
        if (setting->changed)
            setting->changed();
    }
}

/* What a flag or a variable overrides counts too, unless this client overrides it as well. */
static void list_waiting(const cJSON *theirs, struct buf *names)
{
    FOR_EACH_SETTING(setting) {
        bool overridden = settings_given_outside_file(setting);

        if (!(setting->flags & SETTING_RELOADED) && !is_as_in_file(setting) &&
            !json_get(theirs, setting->name) &&
            (!overridden || json_get(file_values(), setting->name)))
            add_name(names, setting->name);
    }
    if (!environment_same_proxy(file_values(), settings.from_file))
        add_name(names, "the proxy");
}

/* For the caller to free, or NULL if the file is in force. */
static char *describe_waiting(const cJSON *theirs)
{
    AUTO_BUF struct buf names = {0};

    if (*file.mistake.message)
        return xasprintf("the controller keeps its old settings, and cannot start again, until "
                         "this is mended: %s",
                         file.mistake.message);
    list_waiting(theirs, &names);
    if (!names.len)
        return NULL;
    return xasprintf("%s in %s waits for a restart: " RESTART, buf_string(&names),
                     settings.env_file);
}

static void take_text(int read_result)
{
    AUTO_JSON cJSON *values = cJSON_CreateObject();

    if (read_result < 0) {
        error_format(&file.mistake, 0, "%s", buf_string(&file.text));
    } else if (settings_file_parse(buf_slice(&file.text), values, &file.mistake) == 0) {
        file.mistake = (struct error){""};
        cJSON_Delete(file.values);
        file.values = TAKE_PTR(values);
        apply_changes();
    }

    AUTO_FREE char *waiting = describe_waiting(settings.outside_file);
    if (waiting)
        log_line("%s", waiting);
}

/* Whether it differs from the last reading. */
static bool read_again(int *result)
{
    AUTO_BUF struct buf text = BUF_LIMITED(ENV_FILE_MAX);
    struct error err;

    if ((*result = settings_read_file(&text, &err)) < 0) {
        buf_clear(&text);
        buf_puts(&text, err.message);
    }
    if (slice_equal(buf_slice(&text), buf_slice(&file.text)))
        return false;
    buf_free(&file.text);
    file.text = TAKE_VALUE(text, (struct buf){0});
    return true;
}

void settings_refresh(void)
{
    static bool has_read;
    struct stat st;
    int r;

    if (stat(settings.env_file, &st) == 0 && S_ISFIFO(st.st_mode))
        return; /* it can be read only once */

    SCOPED_SHIELD();
    fiber_lock(&file.lock);
    bool changed = read_again(&r), is_first = !TAKE_VALUE(has_read, true);
    for (int i = 0; changed && !is_first && i < SAVE_PAUSES_MAX; i++)
        if (fiber_sleep(SAVE_PAUSE_MS) < 0 || !read_again(&r))
            break;
    if (changed || is_first)
        take_text(r);
    fiber_unlock(&file.lock);
}

static bool was_touched(int watcher, const char *name)
{
    _Alignas(struct inotify_event) char events[sizeof(struct inotify_event) + NAME_MAX + 1];
    const struct inotify_event *event;
    bool found = false;

    for (ssize_t len; (len = read(watcher, events, sizeof(events))) > 0;) {
        for (size_t at = 0; at < (size_t)len; at += sizeof(*event) + event->len) {
            event = (const void *)(events + at);
            found |= event->len && streq(event->name, name);
        }
    }
    return found;
}

/* Editors replace a file, so its folder is watched. Where that fails, requests still refresh. */
void settings_follow(UNUSED void *unused)
{
    struct stat st;

    if (stat(settings.env_file, &st) == 0 && !S_ISREG(st.st_mode))
        return; /* every program on the machine "saves" /dev/null */

    AUTO_FREE char *path = realpath(settings.env_file, NULL) ?: xstrdup(settings.env_file);
    AUTO_FREE char *name = xstrdup(basename(path));
    AUTO_CLOSE int watcher = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (watcher < 0 || inotify_add_watch(watcher, dirname(path), SAVE_EVENTS) < 0)
        return;
    settings_refresh(); /* the first reading does not wait for a save to end */
    while (fiber_wait_readable(watcher) == 0) {
        if (!was_touched(watcher, name))
            continue;
        for (int i = 0; i < SAVE_PAUSES_MAX && access(settings.env_file, F_OK) < 0; i++)
            fiber_sleep(SAVE_PAUSE_MS);
        settings_refresh();
    }
}

void settings_add_to_session(cJSON *session, bool insist)
{
    cJSON *outside = cJSON_AddObjectToObject(session, insist ? "settings" : "overrides");
    cJSON *inside = cJSON_AddObjectToObject(session, "fileSettings");

    json_set_string(session, "envFile", settings.env_file);
    FOR_EACH_SETTING(setting) {
        if (setting->flags & SETTING_RELOADED)
            continue;
        if (settings_given_outside_file(setting))
            json_set_string(outside, setting->name, settings_value(setting));
        else if (insist && json_get(settings.from_file, setting->name))
            json_set_string(inside, setting->name, settings_value(setting));
    }
}

static int check_same(const cJSON *theirs, struct error *err)
{
    /* The data folder is left out: reaching this controller shows that it is the same one. */
    for (const struct setting *setting = settings_table() + 1; setting->name; setting++) {
        const char *wanted = json_get_string(theirs, setting->name);
        bool secret = setting->flags & SETTING_SECRET;

        if (setting->field == &settings.port && streq(wanted, "0"))
            continue; /* any port will do */
        if (wanted && !streq(wanted, settings_value(setting)))
            return error_set(err, EINVAL,
                             "%s is %s here, but %s in the running controller; unset it, or run "
                             "`berth stop` so that the next command starts one with your settings",
                             setting->name, secret ? "one value" : wanted,
                             secret ? "another" : settings_value(setting) ?: "unset");
    }
    return 0;
}

static bool is_our_file(const char *path)
{
    AUTO_FREE char *theirs = realpath(path ?: "", NULL), *ours = realpath(settings.env_file, NULL);

    return streq(path, settings.env_file) || (ours && streq(theirs, ours));
}

static void tell_applied(cJSON *notices)
{
    if (file.applied.len)
        json_set_format(notices, "applied", "applied %s from %s%s", buf_string(&file.applied),
                        settings.env_file,
                        file.spares_workstations ? "; a workstation that exists stays as it is "
                                                   "until `berth workspace recreate`"
                                                 : "");
    buf_free(&file.applied);
    file.spares_workstations = false;
}

int settings_admit(const cJSON *session, cJSON *notices, struct error *err)
{
    const cJSON *theirs = json_get(session, "settings");
    const char *mistake = json_get_string(session, "mistake");
    bool same_file = is_our_file(json_get_string(session, "envFile"));

    settings_refresh();
    if (mistake && !same_file)
        return error_set(err, EINVAL, "%s", mistake);
    int r = check_same(theirs, err)
                ?: check_same(same_file ? NULL : json_get(session, "fileSettings"), err);
    if (r < 0)
        return r;

    AUTO_FREE char *waiting = describe_waiting(theirs ?: json_get(session, "overrides"));
    if (waiting)
        json_set_string(notices, "waiting", waiting);
    if (json_get_bool(session, "owner", false))
        tell_applied(notices);
    return 0;
}
