/* `berth stop` and `berth call`. */
#include "controller/base/data_dir.h"
#include "controller/base/settings.h"
#include "controller/cli/verbs.h"
#include "controller/client/client.h"
#include "lib/protocol/call.h"

#include <signal.h>
#include <sys/syscall.h>

#define ASK_TIMEOUT_MS (10 * 1000)
#define STOP_TIMEOUT_MS (30 * 1000)

/* By signal and not by request, so that it also ends a daemon that no longer answers. */
static int end_process(pid_t pid, struct error *err)
{
    AUTO_CLOSE int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);

    if (pidfd < 0 || kill(pid, SIGTERM) < 0)
        return errno == ESRCH ? 0 : error_errno(err, "cannot stop the controller (pid %d)", pid);
    {
        SCOPED_TIMEOUT(STOP_TIMEOUT_MS);
        if (fiber_wait_readable(pidfd) == 0)
            return 0;
    }
    syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
    return fiber_wait_readable(pidfd);
}

/* With a mistake in the env file, the data folder may be the wrong one, so the controller is asked
 * whether that file is its own. */
static int find_controller(const struct cli *cli, struct error *err)
{
    AUTO_STREAM struct stream *daemon = NULL;
    SCOPED_TIMEOUT(ASK_TIMEOUT_MS);

    int r = settings_load(cli, err);
    if (r == 0)
        data_dir_prefer_running();
    if (r != -SETTINGS_EFILE)
        return r;
    r = client_connect(cli, &(struct client_session){.as_it_is = true}, &daemon, err);
    return r == -ETIMEDOUT ? 0 : r;
}

static int run_stop(const struct cli *cli, struct error *err)
{
    AUTO_CLOSE int lock = find_controller(cli, err) ?: data_dir_lock_startup(err);
    if (lock < 0)
        return lock;

    pid_t pid = data_dir_daemon_pid();
    if (pid == 0)
        return cli_printf(err, "The controller is not running.\n");
    if (pid < 0)
        return error_set(err, EPERM, "the controller runs in a container; stop that container");
    return end_process(pid, err)
               ?: cli_printf(err, "Stopped the controller. Workstations and their jobs run on.\n");
}

const struct cli_verb stop_verb = {
    .name = "stop",
    .summary = "Stop the controller, and leave the workstations running.",
    .example = "berth stop",
    .run = run_stop,
};

static int run_call(const struct cli *cli, struct error *err)
{
    AUTO_STREAM struct stream *daemon = NULL;

    return client_connect(cli, &(struct client_session){0}, &daemon, err)
               ?: cli_call_tool(cli, daemon, err);
}

const struct cli_verb call_verb = {
    .name = "call",
    .operands = "TOOL [JSON|-]",
    .summary = "Call one tool and print its result.",
    .example = "berth call workspace_exec '{\"command\": \"uname -a\"}'",
    .run = run_call,
};
