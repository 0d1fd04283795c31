#include "controller/base/settings_file.h"

#include "controller/base/env_file.h"
#include "controller/base/environment.h"
#include "controller/base/settings_value.h"
#include "lib/base/suggest.h"

#include <ctype.h>
#include <libgen.h>

#define PREFIX "BERTH_"

/* What compose.yaml reads from the same file. */
#define COMPOSE_NAMES "BERTH_USER,BERTH_DOCKER_GROUP,BERTH_DOCKER_SOCKET"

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

int settings_check_spelling(const char *name, struct error *err)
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
    if (settings_check_spelling(name, err) < 0)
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

static int add_value(const struct setting *setting, const char *text, cJSON *values,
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

static const char *look_up(const cJSON *file, const char *name)
{
    const char *text = name ? json_get_string(file, name) : NULL;

    return text && *text ? text : NULL;
}

/* So that the data folder, and with it a running controller, can still be found. */
static cJSON *parse_good_lines(struct slice text)
{
    cJSON *file = cJSON_CreateObject();

    for (struct slice line; slice_split(&text, '\n', &line);) {
        AUTO_JSON cJSON *one = NULL;

        if (env_file_parse(line, &one, &(struct error){""}) == 0 && one->child &&
            is_setting(one->child->string))
            json_set_string(file, one->child->string, one->child->valuestring);
    }
    return file;
}

int settings_file_parse(struct slice text, const cJSON *overridden, cJSON *values,
                        struct error *err)
{
    AUTO_JSON cJSON *file = NULL;
    const cJSON *variable;
    struct error why;

    int r = env_file_parse(text, &file, err);
    if (r < 0)
        file = parse_good_lines(text);
    cJSON_ArrayForEach(variable, file) {
        r = r ?: check_name(variable->string, err);
        if (environment_names_proxy(variable->string))
            json_set_string(values, variable->string, variable->valuestring);
    }
    FOR_EACH_SETTING(setting) {
        const char *given = look_up(file, setting->name)
                                ?: look_up(file, setting->alias) ?: look_up(file, setting->file_alias);

        if (given && add_value(setting, given, values, &why) < 0 && r == 0 &&
            !json_get(overridden, setting->name))
            r = error_set(err, EINVAL, "%s: %s", setting->name, why.message);
    }
    return r < 0 ? error_wrap(err, r, "%s", settings.env_file) : 0;
}
