/* berth-agent: runs inside a workstation, as the workstation's user, and does all the work there.
 */
#include "agent/addresses.h"
#include "agent/client.h"
#include "agent/exec/refusals.h"
#include "agent/gateway/gateway.h"
#include "agent/git/helper.h"
#include "agent/server.h"
#include "agent/settings.h"
#include "agent/system/runc.h"
#include "agent/system/system.h"
#include "agent/tools.h"
#include "lib/base/charset.h"
#include "lib/base/fs.h"
#include "lib/base/temporary.h"
#include "lib/io/net.h"
#include "lib/linux/shrink.h"
#include "lib/protocol/control.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <linux/vm_sockets.h>
#include <signal.h>
#include <sys/stat.h>

#define BUNDLE_LIB "/opt/berth/lib"
#define TEMPORARY_NOTES ".local/state/berth/temporary"
#define CONNECTIONS_MAX 256
#define TOKEN_FILE_MAX 512
#define TOKEN_LENGTH_MIN 16

#define SPARE_WORKSPACE "/tmp/workspace"
#define SPARE_HOME "/tmp/home"

struct listener {
    int fd;
    char *token;
};

static void listener_release(struct listener *listener)
{
    fd_close(&listener->fd);
    free(listener->token);
}

static void run_listener(void *argument)
{
    struct listener *listener = argument;

    net_serve(listener->fd, CONNECTIONS_MAX, server_serve_connection, listener->token);
}

/* Init holds the socket across restarts of the agent. Without init, the agent makes its own. */
static int listen_locally(const struct cli *cli, struct listener *listener, struct error *err)
{
    int64_t inherited;

    if (slice_to_int(slice_of(getenv(CONTROL_LISTEN_VARIABLE)), 0, INT32_MAX, &inherited) < 0) {
        listener->fd = net_listen_unix(cli_option(cli, "socket") ?: CONTROL_AGENT_SOCKET, err);
        return MIN(listener->fd, 0);
    }
    unsetenv(CONTROL_LISTEN_VARIABLE);
    listener->fd = (int)inherited;
    return fcntl(listener->fd, F_SETFD, FD_CLOEXEC) < 0 ? error_errno(err, CONTROL_LISTEN_VARIABLE)
                                                        : 0;
}

static int listen_on_vsock(const struct cli *cli, struct listener *listener, struct error *err)
{
    const char *token_file = cli_option(cli, "token-file");
    AUTO_BUF struct buf token = BUF_LIMITED(TOKEN_FILE_MAX);
    int64_t port;

    if (slice_to_int(slice_of(cli_option(cli, "vsock")), 1, UINT32_MAX - 1, &port) < 0)
        return error_set(err, CLI_EUSAGE, "--vsock needs a port number");
    if (!token_file)
        return error_set(err, CLI_EUSAGE,
                         "--vsock needs --token-file: any user of the host can "
                         "dial a vsock port");
    int r = fs_read(token_file, &token, err);
    if (r < 0)
        return r;
    listener->token = slice_to_string(slice_trim(buf_slice(&token)));
    if (!listener->token || strlen(listener->token) < TOKEN_LENGTH_MIN)
        return error_set(err, EINVAL, "%s must hold a token of at least %d characters", token_file,
                         TOKEN_LENGTH_MIN);

    struct net_address address = net_vsock_address(VMADDR_CID_ANY, (uint32_t)port);
    listener->fd = net_listen(&address);
    return listener->fd < 0 ? error_sys(err, listener->fd, "cannot listen on vsock") : 0;
}

/* In the bundle, the C library is the bundle's own, and so its modules must be too. */
static void use_bundled_charsets(void)
{
    Dl_info libc;

    if (dladdr(gnu_get_libc_version, &libc) && skip_prefix(libc.dli_fname, BUNDLE_LIB "/"))
        charset_use_modules(BUNDLE_LIB "/gconv");
}

/* The notes are in the home folder, which lasts as long as the workspace's files do. */
static void tidy_temporary_files(void)
{
    AUTO_FREE char *notes = xasprintf("%s/" TEMPORARY_NOTES, getenv("HOME") ?: "");

    temporary_start(notes);
}

static void prepare_for_files(void)
{
    use_bundled_charsets(); /* before there is a second thread */
    tidy_temporary_files();
    fiber_offload_prepare();
}

static int run_serve(const struct cli *cli, struct error *err)
{
    CLEANUP(listener_release) struct listener local = {.fd = -1}, vsock = {.fd = -1};
    AUTO_GROUP struct fiber_group listeners = {0};

    int r = settings_from_environment(err) ?: listen_locally(cli, &local, err);
    if (r == 0 && cli_option(cli, "vsock"))
        r = listen_on_vsock(cli, &vsock, err);
    if (r < 0)
        return r;

    refusals_start();
    prepare_for_files();
    git_helper_offer();
    gateway_start();
    system_start();
    shrink_process();
    fiber_start(&listeners, run_listener, &local);
    if (vsock.fd >= 0)
        fiber_start(&listeners, run_listener, &vsock);
    fiber_wait_signal((const int[]){SIGTERM, SIGINT, 0});
    return 0;
}

static const struct cli_verb serve_verb = {
    .name = "serve",
    .summary = "Serve on the Unix socket. Init runs this.",
    .example = "berth-agent serve --vsock 1024 --token-file /etc/berth/token",
    .options = CLI_OPTIONS({"vsock", "PORT", "also listen on this vsock port", 0},
                           {"token-file", "FILE", "the token that vsock clients must send", 0}),
    .run = run_serve,
};

static bool is_replaced(const char *folder, const char *spare)
{
    return folder && access(folder, W_OK) < 0 && errno == EROFS &&
           (mkdir(spare, 0700) == 0 || errno == EEXIST);
}

static bool is_empty(const char *folder)
{
    CLEANUP(globfree) glob_t found = {0};

    return fs_glob(folder, "*", GLOB_NOSORT, &found) == GLOB_NOMATCH;
}

/* For an agent on its own in a container whose root is read-only, and whose only space is /tmp. */
static void make_folders_writable(void)
{
    /* A workspace with files in it was mounted read-only on purpose. */
    if (is_empty(settings.workspace_dir) && is_replaced(settings.workspace_dir, SPARE_WORKSPACE))
        strcpy(settings.workspace_dir, SPARE_WORKSPACE);
    if (is_replaced(getenv("HOME"), SPARE_HOME))
        setenv("HOME", SPARE_HOME, true);
}

static int run_stdio(UNUSED const struct cli *cli, struct error *err)
{
    int r = settings_from_environment(err);
    if (r < 0)
        return r;

    make_folders_writable();
    prepare_for_files();
    system_start();
    AUTO_STREAM struct stream *stdio = stream_from_stdio();
    server_serve_lines(stdio);
    return 0;
}

static const struct cli_verb stdio_verb = {
    .name = "stdio",
    .summary = "Be an MCP server on standard input and output, with jobs of its own.",
    .example =
        "echo '{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"tools/list\"}' | berth-agent stdio",
    .run = run_stdio,
};

static int run_tools(UNUSED const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *catalog = tools_catalog();

    return cli_print_json(catalog, err);
}

static const struct cli_verb tools_verb = {
    .name = "tools",
    .summary = "Print the table of tools as JSON.",
    .example = "berth-agent tools",
    .run = run_tools,
};

static const struct cli_verb program = {
    .name = "berth-agent",
    .summary = "Runs commands and handles files inside a Berth workstation, as an MCP server.",
    .example = "berth-agent status",
    .options =
        CLI_OPTIONS({"socket", "PATH", "the agent's socket, if not " CONTROL_AGENT_SOCKET, 0}),
    .verbs = CLI_VERBS(&serve_verb, &stdio_verb, &client_relay_verb, &client_call_verb,
                       &client_exec_verb, &client_status_verb, &tools_verb, &keeper_verb,
                       &git_lfs_verb, &addresses_verb),
};

int main(int argc, char **argv)
{
    bool is_helper = streq(program_invocation_short_name, GIT_HELPER_NAME);

    if (streq(program_invocation_short_name, RUNC_NAME))
        return runc_main(argv);
    return cli_main(is_helper ? &git_helper_program : &program, argc, argv);
}
