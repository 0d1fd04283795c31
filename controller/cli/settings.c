/* `berth settings`. */
#include "controller/base/settings.h"
#include "controller/cli/verbs.h"
#include "lib/cli/table.h"

static int run_settings(const struct cli *cli, struct error *err)
{
    int r = settings_load(cli, err);
    if (r < 0)
        return r;

    AUTO_JSON cJSON *list = settings_describe();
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
