/* `berth settings`. */
#include "controller/base/settings.h"
#include "controller/cli/verbs.h"
#include "lib/cli/table.h"

/* A secret shows only that it is set. */
static cJSON *describe(const struct setting *setting)
{
    bool given =
        settings_given_outside_file(setting) || json_get(settings.from_file, setting->name);
    const char *value = given ? settings_value(setting) : setting->fallback;

    return JSON_OF(
        {"name", json_string(setting->name)},
        {"value", json_string(value && setting->flags & SETTING_SECRET ? "(set)" : value)},
        {"default", json_string(setting->fallback)}, {"help", json_string(setting->help)},
        {"live", json_bool(setting->flags & (SETTING_LIVE | SETTING_RELOADED))},
        {"option", json_string(setting->option)}, {"alias", json_string(setting->alias)},
        {"fileAlias", json_string(setting->file_alias)},
        {"choices", json_strings(setting->choices)});
}

static int run_settings(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *list = cJSON_CreateArray();

    int r = settings_load(cli, err);
    if (r < 0)
        return r;
    FOR_EACH_SETTING(setting)
        cJSON_AddItemToArray(list, describe(setting));
    return table_print_or_json(
        cli, list, TABLE_COLUMNS({"NAME", "name"}, {"VALUE", "value"}, {"MEANING", "help"}), err);
}

const struct cli_verb settings_verb = {
    .name = "settings",
    .summary = "List every setting, with the value that a controller started now would have.",
    .example = "berth settings --env-file .env",
    .options = CLI_OPTIONS(CLI_OPTION_JSON),
    .run = run_settings,
};
