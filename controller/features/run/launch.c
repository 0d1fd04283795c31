#include "controller/features/run/launch.h"

#include "controller/base/embed.h"
#include "controller/client/client.h"
#include "controller/client/shell_word.h"
#include "controller/features/run/assistant.h"
#include "lib/base/digest.h"
#include "lib/base/log.h"
#include "lib/base/utf8.h"
#include "lib/protocol/attach.h"

#define SESSION_DIGITS 12

EMBED(launch_functions, "controller/features/run/launch.sh");
EMBED(settings_program, "controller/features/run/settings.cjs");

static void add_word(struct buf *script, const char *text)
{
    AUTO_FREE char *word = shell_word(text);

    buf_printf(script, " %s", word);
}

static void add_installation(struct buf *script, const cJSON *assistant, const char *program)
{
    const char *install = json_get_string(assistant, "install");

    if (!install)
        return;
    if (skip_prefix(install, "npm ")) {
        buf_puts(script, "command -v");
        add_word(script, program);
        buf_puts(script, " >/dev/null || require npm ', which the default image has'\n");
    }
    buf_puts(script, "install_once");
    add_word(script, program);
    add_word(script, install);
    buf_putc(script, '\n');
}

static void add_settings(struct buf *script, const cJSON *settings)
{
    AUTO_BUF struct buf text = {0};

    if (!settings)
        return;
    json_print(&text, settings);
    buf_puts(script, "node -e");
    add_word(script, settings_program);
    add_word(script, buf_string(&text));
    buf_putc(script, '\n');
}

static void write_script(struct buf *script, const cJSON *assistant, struct slice arguments)
{
    const cJSON *command = json_get(assistant, "command"), *each;

    /* The audit trail shows a command's first words. */
    buf_printf(script, "# berth run %s\n%s\nset --", json_get_string(assistant, "name"),
               launch_functions);
    buf_append(script, arguments);
    buf_putc(script, '\n');
    add_installation(script, assistant, command->child->valuestring);
    buf_puts(script, "require");
    add_word(script, command->child->valuestring);
    buf_putc(script, '\n');
    cJSON_ArrayForEach(each, json_get(assistant, "prepare"))
        buf_printf(script, "%s\n", each->valuestring);
    add_settings(script, json_get(assistant, "settings"));
    buf_puts(script, "exec");
    cJSON_ArrayForEach(each, command)
        add_word(script, each->valuestring);
    buf_puts(script, " \"$@\"\n");
}

void launch_list_variables(const cJSON *assistant, cJSON *names)
{
    json_append_string(names, "COLORTERM");
    json_append_string(names, "NO_COLOR");
    if (json_get(assistant, "urlVariable"))
        json_append_string(names, json_get_string(assistant, "urlVariable"));
}

static cJSON *new_environment(const struct launch *launch)
{
    AUTO_JSON cJSON *names = cJSON_CreateArray();
    cJSON *env = JSON_OF({"BERTH_KEY", launch->key ? json_string(launch->key) : NULL});
    const cJSON *name;

    launch_list_variables(launch->assistant, names);
    cJSON_ArrayForEach(name, names)
        if (assistant_getenv(name->valuestring))
            json_set_string(env, name->valuestring, getenv(name->valuestring));
    return env;
}

/* The same assistant with the same arguments is the same session. */
static cJSON *name_session(const char *name, struct slice arguments)
{
    char digest[SHA256_HEX_SIZE];

    digest_sha256_hex(arguments, digest);
    return json_format("run %s %.*s", name, SESSION_DIGITS, digest);
}

int launch_assistant(const struct cli *cli, const struct folder_workspace *workspace,
                     struct launch *launch, struct error *err)
{
    const char *name = json_get_string(launch->assistant, "name");
    bool terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    AUTO_BUF struct buf arguments = {0}, script = {0};

    for (char *const *argument = launch->arguments; *argument; argument++)
        add_word(&arguments, *argument);
    if (!utf8_is_text(buf_slice(&arguments)))
        return error_set(err, CLI_EUSAGE, "an argument is not UTF-8");
    write_script(&script, launch->assistant, buf_slice(&arguments));

    /* One that has its task in its arguments would wait for the end of a keyboard's input. */
    struct attach attach = {.terminal = terminal,
                            .reads_input = terminal || !isatty(STDIN_FILENO) || !arguments.len,
                            .is_guarded = true,
                            .outlives_client = terminal};
    AUTO_JSON cJSON *job = NULL;
    AUTO_JSON cJSON *params =
        JSON_OF({"command", json_text(buf_slice(&script))},
                {"title", json_format("berth run %s%s%s", name, arguments.len ? " --" : "",
                                      buf_string(&arguments))},
                {"session", terminal ? name_session(name, buf_slice(&arguments)) : NULL},
                {"cwd", json_string(workspace->cwd)}, {"env", new_environment(launch)});
    attach_describe(&attach, params);
    int r =
        client_open_workspace(cli, workspace->id, "berth/exec", params, &attach.stream, &job, err);
    if (r < 0)
        return r;
    if (json_get_bool(job, "reattached", false))
        log_line("Back in the %s that was running in %s.", name, workspace->name);
    r = attach_join(&attach, job, err);
    launch->is_detached = attach.is_detached;
    return r;
}
