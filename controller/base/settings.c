#include "controller/base/settings.h"

#include "controller/base/env_file.h"
#include "controller/base/environment.h"
#include "controller/base/settings_value.h"
#include "lib/base/fs.h"
#include "lib/base/suggest.h"

#include <ctype.h>
#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>

#define PREFIX "BERTH_"

/* What compose.yaml reads from the same file. */
#define COMPOSE_NAMES "BERTH_USER,BERTH_DOCKER_GROUP,BERTH_DOCKER_SOCKET"

struct settings settings;

static cJSON *defaults; /* in normal form, by name */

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

/* In an env file's values, or with none, in the environment. An empty one counts as unset. */
static const char *look_up(const cJSON *file, const char *name)
{
    const char *text = !name ? NULL : file ? json_get_string(file, name) : getenv(name);

    return text && *text ? text : NULL;
}

static bool is_setting(const char *name)
{
    FOR_EACH_SETTING(setting)
        if (streq(name, setting->name) || streq(name, setting->alias) ||
            streq(name, setting->file_alias))
            return true;
    return false;
}

/* One letter wrong, or two swapped. Two wrong ones would take GITLAB_TOKEN for GITHUB_TOKEN. */
static bool is_slip(const char *name, const char *right)
{
    size_t at = 0;

    if (!right)
        return false;
    while (name[at] && toupper((unsigned char)name[at]) == right[at])
        at++;
    return suggest_distance(slice_of(name), slice_of(right)) <= 1 ||
           (name[at] && right[at] && toupper((unsigned char)name[at]) == right[at + 1] &&
            toupper((unsigned char)name[at + 1]) == right[at] &&
            strcasecmp(name + at + 2, right + at + 2) == 0);
}

static int unknown(const char *name, const char *meant, struct error *err)
{
    return error_set(err, EINVAL, "%s is not a setting; did you mean %s?", name, meant);
}

/* Fails if `name` is none of the settings, but is one of them with a slip or in another case. */
static int check_spelling(const char *name, struct error *err)
{
    if (is_setting(name))
        return 0;
    FOR_EACH_SETTING(setting)
        if (is_slip(name, setting->name) || is_slip(name, setting->alias))
            return unknown(name, setting->name, err);
    return 0;
}

static int check_name(const char *name, struct error *err)
{
    bool is_ours = settings_list_has("BERTH[_.-]*", name);
    struct suggestion nearest = {.wanted = name};

    if (is_setting(name) || settings_list_has(COMPOSE_NAMES, name))
        return 0;
    if (check_spelling(name, err) < 0)
        return -EINVAL;
    FOR_EACH_SETTING(setting) {
        if (slice_is_any_case(slice_of(skip_prefix(setting->name, PREFIX) ?: ""), name) ||
            slice_is_any_case(slice_of(setting->file_alias ?: ""), name))
            return unknown(name, setting->name, err);
        suggest_offer(&nearest, setting->name);
    }
    if (!is_ours)
        return 0;
    if (nearest.is_close)
        return unknown(name, nearest.best, err);
    return error_set(err, EINVAL, "%s is not a setting; `berth settings` lists them", name);
}

/* Whether a shell, or Compose, would have put something else there. */
static bool has_variable(const char *text)
{
    for (const char *at = text; (at = strchr(at, '$')); at++)
        if (at[1] == '{' || at[1] == '(' ||
            ((isalpha((unsigned char)at[1]) || at[1] == '_') &&
             (at == text || !isalnum((unsigned char)at[-1]))))
            return true;
    return false;
}

/* Whoever wrote a relative path may have meant it from the working folder, and have work there. */
static int check_no_data_here(const char *text, const char *normal, struct error *err)
{
    AUTO_FREE char *here = xasprintf("%s/berth.db", text),
                   *there = xasprintf("%s/berth.db", normal);

    if (access(there, F_OK) == 0 || access(here, F_OK) < 0)
        return 0;
    return error_set(err, EINVAL,
                     "%s starts at the file's own folder, but the records are in the working "
                     "folder's %s; write the path in full",
                     text, text);
}

static int add_file_value(const struct setting *setting, const char *text, cJSON *values,
                          struct error *err)
{
    AUTO_FREE char *file = xstrdup(settings.env_file), *normal = NULL;
    bool is_path = setting->kind == SETTING_PATH;

    if (!(setting->flags & SETTING_SECRET) &&
        has_variable(is_path ? setting_skip_base(text) : text))
        return error_set(err, EINVAL, "\"%s\" has a variable, which is not expanded; write it out",
                         text);
    int r = setting_normalize(setting, text, dirname(file), &normal, err);
    if (r == 0 && setting->field == &settings.data_dir)
        r = check_no_data_here(text, normal, err);
    if (r == 0)
        json_set_string(values, setting->name, normal);
    return r;
}

/* So that the data folder, and with it a running controller, can still be found. */
static cJSON *parse_good_lines(struct slice text)
{
    cJSON *file = cJSON_CreateObject();

    for (struct slice line; slice_split(&text, '\n', &line);) {
        AUTO_JSON cJSON *one = NULL;

        if (env_file_parse(line, &one, IGNORE_ERROR) == 0 && one->child &&
            is_setting(one->child->string))
            json_set_string(file, one->child->string, one->child->valuestring);
    }
    return file;
}

int settings_file_parse(struct slice text, cJSON *values, struct error *err)
{
    AUTO_JSON cJSON *file = NULL;
    const cJSON *variable;
    struct error why;

    int r = env_file_parse(text, &file, err);
    if (r < 0)
        file = parse_good_lines(text);
    cJSON_ArrayForEach(variable, file)
        r = r ?: check_name(variable->string, err);
    for (const char *const *name = proxy_variables; *name; name++)
        if (json_get(file, *name))
            json_set_string(values, *name, json_get_string(file, *name));
    FOR_EACH_SETTING(setting) {
        const char *given = look_up(file, setting->name)
                                ?: look_up(file, setting->alias) ?: look_up(file, setting->file_alias);

        if (given && add_file_value(setting, given, values, &why) < 0 && r == 0 &&
            !settings_given_outside_file(setting))
            r = error_set(err, EINVAL, "%s: %s", setting->name, why.message);
    }
    return r < 0 ? error_wrap(err, r, "%s", settings.env_file) : 0;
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

        if (settings_list_has("BERTH_*", name) && check_spelling(name, err) < 0)
            return error_wrap(err, EINVAL, "the environment");
    }
    return 0;
}

static int load_outside_file(const struct cli *cli, struct error *err)
{
    int r = check_environment(err);

    for (const struct setting *setting = settings_table(); setting->name && r == 0; setting++) {
        const char *text = cli_option(cli, setting->option);

        if (!text || !*text)
            text = look_up(NULL, setting->name) ?: look_up(NULL, setting->alias);
        r = add_value(settings.outside_file, setting, text, err)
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

int settings_load(const struct cli *cli, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(ENV_FILE_MAX);

    cJSON_Delete(TAKE_VALUE(settings.outside_file, cJSON_CreateObject()));
    cJSON_Delete(TAKE_VALUE(settings.from_file, cJSON_CreateObject()));
    cJSON_Delete(TAKE_VALUE(defaults, cJSON_CreateObject()));
    int r = load_outside_file(cli, err) ?: find_file(cli, err);
    if (r < 0)
        return r;

    r = settings_read_file(&text, err)
            ?: settings_file_parse(buf_slice(&text), settings.from_file, err);
    FOR_EACH_SETTING(setting)
        settings_set(setting, settings_given_outside_file(setting)
                                  ?: json_get_string(settings.from_file, setting->name));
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
    return json_get_string(settings.outside_file, setting->name);
}

cJSON *settings_for_agent(void)
{
    cJSON *shared = cJSON_CreateObject();

    FOR_EACH_SETTING(setting)
        if (setting->flags & SETTING_FOR_AGENT)
            json_set_string(shared, setting->name, settings_value(setting) ?: "0");
    return shared;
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
