#include "controller/cli/ssh.h"

#include "controller/base/embed.h"
#include "controller/base/settings.h"
#include "controller/cli/ssh_keys.h"
#include "controller/cli/verbs.h"
#include "controller/client/client.h"
#include "controller/client/shell_word.h"
#include "lib/protocol/attach.h"

#include <signal.h>

EMBED(sshd_script, "controller/cli/sshd.sh");

/* Each of these means something else to ssh_config than to a shell. */
#define UNQUOTABLE "\"'\\$\n"

/*
 * Ssh puts %h into a shell's command as it is, and before OpenSSH 9.6 that may be any text, such as
 * a stranger's address for a submodule. Only a quote could end the quotes that it stands in.
 */
#define OUR_HOSTS "Match host \"*" SSH_HOST_SUFFIX ",!*'*\""

#define HARDENED_USER "agent"

/* The workstation is not trusted, so it is lent nothing of the owner's. */
static const char *const fixed_options[] = {
    "IdentitiesOnly yes",        "IdentityAgent none", "PreferredAuthentications publickey",
    "StrictHostKeyChecking yes", "UpdateHostKeys no",  "CheckHostIP no",
    "ForwardAgent no",           "ForwardX11 no",
};

static int add_escaped(struct buf *out, const char *text, struct error *err)
{
    for (; *text; text++)
        buf_printf(out, *text == '%' ? "%%%c" : "%c", *text);
    return buf_check(out, "the SSH configuration", err);
}

static int check_quotable(const char *text, struct error *err)
{
    return strpbrk(text, UNQUOTABLE)
               ? error_set(err, EINVAL,
                           "ssh would misread \"%s\"; choose a name with no quote, backslash or "
                           "dollar sign",
                           text)
               : 0;
}

static int add_word(struct buf *command, const char *text, struct error *err)
{
    AUTO_FREE char *word = shell_word(text);

    return check_quotable(text, err) ?: add_escaped(command, word, err) ?: buf_putc(command, ' ');
}

/* Appends `berth ssh`, for ssh to give to a shell. */
static int write_command(struct buf *command, const struct connection *connection,
                         struct error *err)
{
    const cJSON *each;
    int r = connection->env->child ? add_word(command, "env", err) : 0;

    cJSON_ArrayForEach(each, connection->env) {
        AUTO_FREE char *assignment = xasprintf("%s=%s", each->string, each->valuestring);
        r = r ?: add_word(command, assignment, err);
    }
    cJSON_ArrayForEach(each, connection->argv)
        r = r ?: add_word(command, each->valuestring, err);
    return r ?: buf_puts(command, "ssh");
}

/* Appends a line of ssh_config to `options` for each, but the user. */
static int list_options(const char *command, cJSON *options, struct error *err)
{
    AUTO_BUF struct buf folder = {0};
    const char *parent = ssh_keys_parent();

    int r = ssh_keys_prepare(err) ?: check_quotable(parent, err) ?: add_escaped(&folder, parent, err);
    if (r < 0)
        return r;
    const char *data = buf_string(&folder);
    cJSON_AddItemToArray(options, json_format("ProxyCommand %s --stdio -- '%%h'", command));
    cJSON_AddItemToArray(options, json_format("IdentityFile \"%s/" SSH_IDENTITY "\"", data));
    cJSON_AddItemToArray(options,
                         json_format("UserKnownHostsFile \"%s/" SSH_KNOWN_HOSTS "\"", data));
    for (size_t i = 0; i < ARRAY_SIZE(fixed_options); i++)
        json_append_string(options, fixed_options[i]);
    return 0;
}

int ssh_write_config(struct buf *out, const struct connection *connection, struct error *err)
{
    AUTO_JSON cJSON *options = cJSON_CreateArray();
    AUTO_BUF struct buf command = {0};
    const cJSON *option;

    int r = write_command(&command, connection, err)
                ?: list_options(buf_string(&command), options, err);
    if (r < 0)
        return r;
    buf_printf(out, OUR_HOSTS " exec \"%s --is-hardened -- '%%h'\"\n", buf_string(&command));
    buf_puts(out, "  User " HARDENED_USER "\n" OUR_HOSTS "\n  User root");
    cJSON_ArrayForEach(option, options)
        buf_printf(out, "\n  %s", option->valuestring);
    return 0;
}

static int find_workspace(const cJSON *list, const char *typed, const cJSON **found,
                          struct error *err)
{
    struct slice name = slice_of(typed);
    const cJSON *each;

    if (slice_ends_with(name, SSH_HOST_SUFFIX))
        name.len -= strlen(SSH_HOST_SUFFIX);
    cJSON_ArrayForEach(each, list)
        if (slice_is_any_case(name, json_get_string(each, "name")) ||
            slice_is(name, json_get_string(each, "id"))) {
            *found = each;
            return 0;
        }
    return error_set(err, ENOENT,
                     "no workspace is called \"%.*s\"; `berth workspace list` shows them",
                     SLICE_ARG(name));
}

/* The host key goes in as input, since the audit trail keeps a command's parameters. */
static int serve(const struct cli *cli, const cJSON *list, const char *id, struct error *err)
{
    AUTO_JSON cJSON *params =
        JSON_OF({"command", json_string(sshd_script)}, {"title", json_string("berth ssh")},
                {"attended", json_bool(true)});
    AUTO_BUF struct buf keys = BUF_LIMITED(ATTACH_FRAME_MAX);
    AUTO_JSON cJSON *job = NULL;
    struct attach attach = {.reads_input = true, .outlives_client = true};

    attach_describe(&attach, params);
    int r = ssh_keys_for_server(list, id, &keys, err)
                ?: client_open_workspace(cli, id, "berth/exec", params, &attach.stream, &job, err);
    if (r < 0)
        return r;
    attach_write(attach.stream, ATTACH_STDIN, buf_slice(&keys)); /* or the next read fails too */
    r = attach_join(&attach, job, err);
    return attach.is_detached ? 0 : r;
}

static bool is_hardened(const cJSON *workspace)
{
    return streq(json_get_string(workspace, "profile"), "hardened");
}

static void add_argument(struct buf *words, const char *word)
{
    buf_add_string(words, slice_of(word));
}

/* None of the owner's own SSH configuration is read. */
static int become_ssh(const struct cli *cli, const cJSON *workspace, struct error *err)
{
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *host = xasprintf("%s" SSH_HOST_SUFFIX, json_get_string(workspace, "name"));
    const char *env_option = cli_option(cli, "env-file") ? "--env-file" : NULL;
    AUTO_JSON cJSON *argv =
        json_strings((const char *[]){self, env_option, settings.env_file, NULL});
    AUTO_JSON cJSON *env = cJSON_CreateObject(), *options = cJSON_CreateArray();
    AUTO_BUF struct buf command = {0}, words = {0};
    const cJSON *each;

    int r = self ? write_command(&command, &(struct connection){.argv = argv, .env = env}, err)
                 : error_errno(err, "cannot find this program's file");
    if ((r = r ?: list_options(buf_string(&command), options, err)) < 0)
        return r;
    cJSON_ArrayForEach(each, settings.outside_file)
        setenv(each->string, each->valuestring, true);

    add_argument(&words, "ssh");
    add_argument(&words, "-Fnone");
    add_argument(&words, is_hardened(workspace) ? "-l" HARDENED_USER : "-lroot");
    cJSON_ArrayForEach(each, options) {
        add_argument(&words, "-o");
        add_argument(&words, each->valuestring);
    }
    add_argument(&words, host);
    for (int i = 1; i < cli->operand_count; i++)
        add_argument(&words, cli->operands[i]);

    AUTO_FREE char **vector = buf_to_vector(&words);
    signal(SIGPIPE, SIG_DFL);
    execvp(vector[0], vector);
    return error_errno(err, "cannot run ssh, which is in the package openssh-client");
}

static int run_ssh(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *list = NULL;
    const cJSON *workspace = NULL;

    int r = client_call_tool(cli, "admin_list", NULL, &list, err)
                ?: find_workspace(list, cli->operands[0], &workspace, err);
    if (cli_option(cli, "is-hardened")) /* a failure is left for the connection to report */
        return r == 0 && is_hardened(workspace) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (r < 0)
        return r;
    return cli_option(cli, "stdio") ? serve(cli, list, json_get_string(workspace, "id"), err)
                                    : become_ssh(cli, workspace, err);
}

const struct cli_verb ssh_verb = {
    .name = "ssh",
    .operands = "WORKSPACE [-- ARGUMENT...]",
    .summary = "Log in to a workspace with ssh, which takes the arguments. No port is opened.\n"
               "For scp, rsync and editors, see `berth connect ssh`.",
    .example = "berth ssh shop -- -N -L 8000:localhost:8000",
    .options =
        CLI_OPTIONS({"stdio", NULL, "be ssh's ProxyCommand", 0}, {"is-hardened", NULL, NULL, 0}),
    .run = run_ssh,
};
