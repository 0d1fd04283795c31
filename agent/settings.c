#include "agent/settings.h"

#include "lib/base/units.h"
#include "lib/mcp/tool.h"

struct agent_settings settings = {
    .workspace_dir = "/workspace",
    .git_author_name = "Berth",
    .git_author_email = "berth@example.invalid",
    .max_output_bytes = SETTING_OUTPUT_BYTES_DEFAULT,
    .max_file_bytes = 16 * MIB,
    .execution_timeout_ms = 30 * 1000,
    .session_idle_ms = 60 * 60 * 1000,
    .code_wait_ms = TOOL_WAIT_SECONDS * 1000,
};

/* Each has either a text, or a number and its parser. */
static const struct setting {
    const char *name;
    char *text;
    int64_t *number;
    int (*parse)(const char *text, int64_t *value, struct error *err);
} table[] = {
    {"BERTH_JOB_PREFIX", .text = settings.job_prefix},
    {"BERTH_WORKSPACE_NAME", .text = settings.workspace_name},
    {"BERTH_WORKSPACE_DIR", .text = settings.workspace_dir},
    {"GIT_AUTHOR_NAME", .text = settings.git_author_name},
    {"GIT_AUTHOR_EMAIL", .text = settings.git_author_email},
    {"MAX_OUTPUT_BYTES", NULL, &settings.max_output_bytes, units_parse_size},
    {"MAX_FILE_BYTES", NULL, &settings.max_file_bytes, units_parse_size},
    {"COMMAND_TIMEOUT_SECONDS", NULL, &settings.command_timeout_ms, units_parse_duration},
    {"COMMAND_MAX_TIMEOUT_SECONDS", NULL, &settings.command_max_timeout_ms, units_parse_duration},
    {"EXECUTION_TIMEOUT", NULL, &settings.execution_timeout_ms, units_parse_duration},
    {"BERTH_SESSION_IDLE", NULL, &settings.session_idle_ms, units_parse_period},
    {"BERTH_CODE_WAIT", NULL, &settings.code_wait_ms, units_parse_duration},
};

static int apply(const struct setting *setting, const char *value, struct error *err)
{
    if (!value || !*value)
        return 0;
    if (setting->text && !slice_copy(slice_of(value), setting->text, SETTING_TEXT_MAX))
        return error_set(err, EINVAL, "%s is longer than %d bytes", setting->name,
                         SETTING_TEXT_MAX - 1);
    if (setting->number && setting->parse(value, setting->number, err) < 0)
        return error_wrap(err, EINVAL, "%s", setting->name);
    return 0;
}

int settings_from_environment(struct error *err)
{
    int r = 0;

    for (size_t i = 0; i < ARRAY_SIZE(table) && r == 0; i++)
        r = apply(&table[i], getenv(table[i].name), err);
    return r;
}

int settings_from_controller(const cJSON *values, struct error *err)
{
    int r = 0;

    for (size_t i = 0; i < ARRAY_SIZE(table) && r == 0; i++)
        r = apply(&table[i], json_get_string(values, table[i].name), err);
    return r;
}

int64_t settings_command_timeout(int64_t wanted_ms)
{
    int64_t ms = wanted_ms ?: settings.command_timeout_ms;
    int64_t ceiling = settings.command_max_timeout_ms;

    return ceiling && (!ms || ms > ceiling) ? ceiling : ms;
}
