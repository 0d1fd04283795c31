#include "controller/base/settings.h"

#include "controller/base/env_file.h"
#include "controller/base/settings_file.h"
#include "controller/base/settings_value.h"
#include "lib/base/fs.h"

#include <fnmatch.h>
#include <limits.h>

struct settings settings;

/* Each is an object of values in normal form, by name. */
static cJSON *outside_file, *from_file, *defaults;

/* Every value that has been in force. None is freed, since a call may still be using it. */
static cJSON *kept;
static const char *in_force[SETTINGS_MAX];

static bool file_is_named;

const struct cli_option *settings_options(void)
{
    static struct cli_option options[SETTINGS_MAX + 2] = {
        {"env-file", "FILE", "read settings from this file, not from berth.env", 0},
    };
    size_t count = 1;

    FOR_EACH_SETTING(setting) {
        const char *value = setting->kind == SETTING_PATH ? "PATH" : "VALUE";

        if (setting->option)
            options[count++] = (struct cli_option){setting->option, value, setting->help, 0};
    }
    return options;
}

static const char *nonempty(const char *text)
{
    return text && *text ? text : NULL;
}

static const char *from_environment(const char *name)
{
    return name ? nonempty(getenv(name)) : NULL;
}

static int add_value(cJSON *values, const struct setting *setting, const char *text,
                     struct error *err)
{
    AUTO_FREE char *normal = NULL;

    if (text && setting_normalize(setting, text, NULL, &normal, err) < 0)
        return error_wrap(err, EINVAL, "%s", setting->name);
    if (text)
        json_set_string(values, setting->name, normal);
    return 0;
}

/* Compose hands its .env over as the environment, where most names are other programs'. */
static int check_environment(struct error *err)
{
    for (char **variable = environ; *variable; variable++) {
        AUTO_FREE char *name = slice_to_string(SLICE(*variable, strcspn(*variable, "=")));

        if (settings_list_has("BERTH_*", name) && settings_check_spelling(name, err) < 0)
            return error_wrap(err, EINVAL, "the environment");
    }
    return 0;
}

static int load_outside_file(const struct cli *cli, struct error *err)
{
    int r = check_environment(err);

    for (const struct setting *setting = settings_table(); setting->name && r == 0; setting++) {
        const char *text = setting->option ? nonempty(cli_option(cli, setting->option)) : NULL;

        text = text ?: from_environment(setting->name) ?: from_environment(setting->alias);
        r = add_value(outside_file, setting, text, err)
                ?: add_value(defaults, setting, text ? NULL : setting->fallback, err);
    }
    return r;
}

static int find_file(const struct cli *cli, struct error *err)
{
    const struct setting *data_dir = settings_table();
    const char *named = cli_option(cli, "env-file");

    free(TAKE_PTR(settings.env_file));
    file_is_named = named;
    if (named)
        return setting_normalize_path(named, NULL, &settings.env_file, err);
    settings.env_file = xasprintf("%s/berth.env", settings_given_outside_file(data_dir)
                                                      ?: settings_default(data_dir));
    return 0;
}

int settings_read_file(struct buf *text, struct error *err)
{
    int r = fs_read(settings.env_file, text, err);

    return r == -ENOENT && !file_is_named ? 0 : r;
}

static void renew(cJSON **values)
{
    cJSON_Delete(*values);
    *values = cJSON_CreateObject();
}

int settings_load(const struct cli *cli, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(ENV_FILE_MAX);

    renew(&outside_file);
    renew(&from_file);
    renew(&defaults);
    int r = load_outside_file(cli, err) ?: find_file(cli, err);
    if (r < 0)
        return r;

    r = settings_read_file(&text, err)
            ?: settings_file_parse(buf_slice(&text), outside_file, from_file, err);
    FOR_EACH_SETTING(setting)
        settings_set(setting, settings_given_outside_file(setting)
                                  ?: json_get_string(from_file, setting->name));
    return r < 0 ? -SETTINGS_EFILE : 0;
}

void settings_set(const struct setting *setting, const char *normal)
{
    const char *text = normal ?: settings_default(setting);
    cJSON *copy = text ? cJSON_CreateString(text) : cJSON_CreateNull();

    kept = kept ?: cJSON_CreateArray();
    cJSON_AddItemToArray(kept, copy);
    in_force[setting - settings_table()] = copy->valuestring;
    setting_store(setting, copy->valuestring);
}

const char *settings_value(const struct setting *setting)
{
    return in_force[setting - settings_table()];
}

const char *settings_default(const struct setting *setting)
{
    return json_get_string(defaults, setting->name);
}

const char *settings_given_outside_file(const struct setting *setting)
{
    return json_get_string(outside_file, setting->name);
}

const cJSON *settings_outside_file(void)
{
    return outside_file;
}

const cJSON *settings_from_file(void)
{
    return from_file;
}

int settings_reload(const char *name, char **value, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(ENV_FILE_MAX);
    AUTO_JSON cJSON *file = NULL;

    int r = fs_read(settings.env_file, &text, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if ((r = env_file_parse(buf_slice(&text), &file, err)) < 0)
        return error_wrap(err, r, "%s", settings.env_file);
    *value = xstrdup(nonempty(json_get_string(file, name)) ?: from_environment(name));
    return 0;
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
        else if (insist && json_get(from_file, setting->name))
            json_set_string(inside, setting->name, settings_value(setting));
    }
}

cJSON *settings_for_agent(void)
{
    cJSON *shared = cJSON_CreateObject();

    FOR_EACH_SETTING(setting)
        if (setting->flags & SETTING_FOR_AGENT)
            json_set_string(shared, setting->name, settings_value(setting) ?: "0");
    return shared;
}

cJSON *settings_describe(void)
{
    cJSON *list = cJSON_CreateArray();

    FOR_EACH_SETTING(setting) {
        bool given = json_get(outside_file, setting->name) || json_get(from_file, setting->name);
        const char *value = given ? settings_value(setting) : setting->fallback;
        cJSON *entry = json_append_object(list);

        json_set_string(entry, "name", setting->name);
        json_set_string(entry, "value", value && setting->flags & SETTING_SECRET ? "(set)" : value);
        json_set_string(entry, "default", setting->fallback);
        json_set_string(entry, "help", setting->help);
        json_set_bool(entry, "live", setting->flags & (SETTING_LIVE | SETTING_RELOADED));
        json_set_string(entry, "option", setting->option);
        json_set_string(entry, "alias", setting->alias);
        json_set_string(entry, "fileAlias", setting->file_alias);
        cJSON *choices = cJSON_AddArrayToObject(entry, "choices");
        for (const char *const *choice = setting->choices; choice && *choice; choice++)
            json_append_string(choices, *choice);
    }
    return list;
}

bool settings_list_has(const char *list, const char *name)
{
    struct slice entry;
    char pattern[PATH_MAX];

    for (struct slice rest = slice_of(list); slice_split(&rest, ',', &entry);)
        if (slice_copy(slice_trim(entry), pattern, sizeof(pattern)) && *pattern &&
            fnmatch(pattern, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

char *settings_data_path(const char *name)
{
    return xasprintf("%s/%s", settings.data_dir, name);
}
