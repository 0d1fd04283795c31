/*
 * `berth connect`. Standard output has only what is to be run or pasted, and advice goes to
 * standard error. It changes none of a client's files.
 */
#include "controller/auth/access.h"
#include "controller/base/environment.h"
#include "controller/base/settings.h"
#include "controller/cli/connect_clients.h"
#include "controller/cli/ssh.h"
#include "controller/cli/token.h"
#include "controller/cli/verbs.h"
#include "controller/client/client.h"
#include "lib/base/escape.h"
#include "lib/base/suggest.h"
#include "lib/base/utf8.h"

#include <stdio.h>

#define KEEP_RUNNING_NOTE                                                                          \
    "An HTTP client cannot start the controller, so keep one running, as with\n"                   \
    "`systemctl --user enable --now berth`.\n"

/* Not settings of Berth's, but they decide which engine or cluster it finds. */
static const char *const engine_variables[] = {
    "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY", "KUBECONFIG"};

static int find_client(const char *name, const struct connect_client **found, struct error *err)
{
    struct suggestion nearest = {.wanted = name};

    for (const struct connect_client *client = connect_clients; client->name; client++) {
        if (strcasecmp(client->name, name) == 0) {
            *found = client;
            return 0;
        }
        suggest_offer(&nearest, client->name);
    }
    return error_set(err, CLI_EUSAGE, "unknown client \"%s\"; did you mean \"%s\"? Choose from %s",
                     name, nearest.best, CONNECT_CLIENT_NAMES);
}

static void add_option(cJSON *argv, const char *name, const char *value)
{
    json_append_string(argv, name);
    json_append_string(argv, value);
}

static void note_secret(struct buf *notes, const char *name)
{
    buf_printf(notes, "%s is a secret, so it is left out: put it in %s.\n", name,
               settings.env_file);
}

/* The client may be the one to start the controller, and it has not this shell's environment. */
static void carry_settings(cJSON *env, struct buf *notes)
{
    FOR_EACH_SETTING(setting) {
        const char *value = settings_given_outside_file(setting);

        if (value && setting->flags & SETTING_SECRET)
            note_secret(notes, setting->name);
        else if (value)
            json_set_string(env, setting->name, value);
    }
    for (size_t i = 0; i < ARRAY_SIZE(engine_variables); i++)
        if (getenv(engine_variables[i]))
            json_set_string(env, engine_variables[i], getenv(engine_variables[i]));
    if (environment_secret(NULL))
        note_secret(notes, environment_secret(NULL));
}

static int name_this_program(const struct cli *cli, cJSON *argv, struct error *err)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);

    if (!self)
        return error_errno(err, "cannot find this program's file");
    json_append_string(argv, self);
    if (cli_option(cli, "env-file"))
        add_option(argv, "--env-file", settings.env_file);
    return 0;
}

/* Refuses what the client would read as something else. `values` is an array or an object. */
static int check_values(const struct connect_client *client, const cJSON *values, struct error *err)
{
    const cJSON *value;

    cJSON_ArrayForEach(value, values) {
        struct slice text = slice_of(value->valuestring);

        if (!utf8_is_text(text) || escape_plain_prefix(text) < text.len)
            return error_set(err, EINVAL, "\"%s\" has a byte that is not text; choose another name",
                             value->valuestring);
        if (client->variable && strstr(value->valuestring, client->variable))
            return error_set(err, EINVAL,
                             "%s would take the \"%s\" in \"%s\" for a variable; choose another "
                             "name, or use --http",
                             client->name, client->variable, value->valuestring);
    }
    return 0;
}

static int write_command(const struct cli *cli, const struct connect_client *client,
                         struct buf *out, struct buf *notes, struct error *err)
{
    /* Under Compose the client is outside the container, where our path means nothing. */
    const char *compose[] = {
        "docker", "compose", "--project-name", settings.compose_project, "exec", "-T", "mcp",
        "berth",  NULL};
    AUTO_JSON cJSON *argv = json_strings(settings.compose_project ? compose : NULL);
    AUTO_JSON cJSON *env = cJSON_CreateObject(), *made = NULL;
    int r = 0;

    if (!settings.compose_project && (r = name_this_program(cli, argv, err)) == 0)
        carry_settings(env, notes);
    json_append_string(argv, "stdio");
    r = r ?: check_values(client, argv, err) ?: check_values(client, env, err);
    if ((r = r ?: token_create(cli, client->name, TOKEN_FOR_STDIO, &made, notes, err)) < 0)
        return r;
    add_option(argv, "--client", json_get_string(made, "client"));
    client->write(out, &(struct connection){.argv = argv, .env = env});
    return 0;
}

static int write_http(const struct cli *cli, const struct connect_client *client, struct buf *out,
                      struct buf *notes, struct error *err)
{
    AUTO_JSON cJSON *made = NULL;

    if (client->no_http)
        return error_set(err, CLI_EUSAGE, "%s; leave out --http", client->no_http);
    int r = token_create(cli, client->name, TOKEN_FOR_HTTP, &made, notes, err);
    if (r < 0)
        return r;

    client->write(out, &(struct connection){.endpoint = json_get_string(made, "endpoint"),
                                            .token = json_get_string(made, "token")});
    buf_puts(notes, KEEP_RUNNING_NOTE);
    if (settings.port == 0)
        buf_puts(notes, "BERTH_PORT is 0, so the next controller will have another address.\n");
    return 0;
}

static int write_ssh(const struct cli *cli, const struct connect_client *client, struct buf *out,
                     struct buf *notes, struct error *err)
{
    AUTO_JSON cJSON *argv = cJSON_CreateArray(), *env = cJSON_CreateObject();
    int r = 0;

    for (const struct cli_option *option = cli->verb->options; option->name; option++)
        if (cli_option(cli, option->name))
            return error_set(err, CLI_EUSAGE, "--%s is for MCP clients, and ssh is none",
                             option->name);
    if (settings.compose_project)
        json_append_string(argv, getenv("WRAPPER") ?: "./berth");
    else if ((r = name_this_program(cli, argv, err)) == 0)
        carry_settings(env, notes);
    return r ?: check_values(client, argv, err) ?: check_values(client, env, err)
               ?: ssh_write_config(out, &(struct connection){.argv = argv, .env = env}, err);
}

static void note_own_shell(const struct connect_client *client, struct buf *notes)
{
    buf_puts(notes,
             "This adds Berth's tools, and takes none away: the assistant keeps its own shell and\n"
             "file tools, which act on this machine as you, with your files and keys.\n");
    if (*client->runs_as)
        buf_printf(notes,
                   "To put the assistant itself in a workstation, run `berth run %s` in a "
                   "project's folder.\n",
                   client->runs_as);
    else
        buf_puts(
            notes,
            "`berth run` puts an assistant itself in a workstation, and `berth connect ssh` lets\n"
            "the editor open one.\n");
}

static bool asks_for_token(const struct cli *cli)
{
    return cli_option(cli, "http") || cli_option(cli, "workspace") || cli_option(cli, "read-only");
}

static int write_public_url(const struct cli *cli, const struct connect_client *client,
                            struct buf *out, struct buf *notes, struct error *err)
{
    if (asks_for_token(cli))
        return error_set(err, CLI_EUSAGE,
                         "%s signs in, and you choose what it gets on the consent page; leave out "
                         "the options",
                         client->name);
    if (!access_public_origin())
        return error_set(err, EINVAL,
                         "%s needs an HTTPS tunnel or proxy to this controller; put its address in "
                         "%s, as BERTH_PUBLIC_URL",
                         client->name, settings.env_file);
    buf_printf(out, "%s/mcp", access_public_origin());
    buf_puts(notes,
             "It opens a page that asks for the code from `berth sign-in`.\n" KEEP_RUNNING_NOTE);
    return 0;
}

static int run_connect(const struct cli *cli, struct error *err)
{
    AUTO_BUF struct buf out = {0}, notes = {0};
    const struct connect_client *client = NULL;

    int r = find_client(cli->operands[0], &client, err) ?: settings_load(cli, err);
    if (r < 0)
        return r;

    bool signs_in =
        client->sign_in && (!client->write || (settings.public_url && !asks_for_token(cli)));
    if (signs_in)
        r = write_public_url(cli, client, &out, &notes, err);
    else if (!client->write)
        r = write_ssh(cli, client, &out, &notes, err);
    else if (cli_option(cli, "http") || client->no_stdio)
        r = write_http(cli, client, &out, &notes, err);
    else
        r = write_command(cli, client, &out, &notes, err);
    if (r < 0)
        return r;

    if (client->runs_as)
        note_own_shell(client, &notes);
    fprintf(stderr, "%s\n\n", signs_in ? client->sign_in : client->advice);
    buf_putc(&out, '\n');
    r = cli_print(buf_slice(&out), err);
    utf8_mask_controls(notes.data, notes.len, "\n");
    if (notes.len)
        fprintf(stderr, "\n%s", buf_string(&notes));
    return r;
}

const struct cli_verb connect_verb = {
    .name = "connect",
    .operands = CONNECT_CLIENT_NAMES,
    .summary = "Print the command or configuration that adds Berth to an MCP client, or to ssh.\n"
               "It carries the settings given here, and changes none of the client's files.\n"
               "`berth token` lists and revokes the clients.",
    .example = "berth connect claude-code",
    .options = CLI_OPTIONS(
        {"http", NULL, "use the URL and a new token, not `berth stdio`", 0},
        {"workspace", "WORKSPACE", "confine it to this workspace; repeat it for more", 0},
        TOKEN_OPTION_READ_ONLY),
    .run = run_connect,
};
