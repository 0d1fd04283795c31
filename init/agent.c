#include "init/agent.h"

#include "init/cgroups.h"
#include "init/fence.h"
#include "init/link.h"
#include "init/listener.h"
#include "init/process.h"
#include "init/unit.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/linux/cgroup.h"
#include "lib/protocol/fence.h"

#define BACKOFF_MAX_MS 2000
#define DEFAULT_TOKEN_FILE "/etc/berth/token"

static int listener = -1;
static bool released;

static void __attribute__((noreturn)) become_agent(int control)
{
    const char *port = getenv("BERTH_VSOCK_PORT");
    const char *token_file = getenv("BERTH_TOKEN_FILE");

    process_detach();
    process_pass((int[]){listener, control, fence_refusals()}, fence_refusals() < 0 ? 2 : 3);
    if (fence_refusals() >= 0)
        setenv(FENCE_REFUSALS_VARIABLE, "5", true);
    else
        unsetenv(FENCE_REFUSALS_VARIABLE);
    setenv(CONTROL_LISTEN_VARIABLE, "3", true);
    setenv(CONTROL_FD_VARIABLE, "4", true);
    if (port)
        process_exec((const char *[]){process_agent_path(), "serve", "--vsock", port,
                                      "--token-file", token_file ? token_file : DEFAULT_TOKEN_FILE,
                                      NULL});
    process_exec((const char *[]){process_agent_path(), "serve", NULL});
}

static pid_t start(UNUSED struct unit *unit)
{
    AUTO_CLOSE int control = link_open();
    if (control < 0)
        return control;

    pid_t pid = process_fork(NULL);
    if (pid == 0)
        become_agent(control);
    return pid;
}

/* With no cgroups, whatever belongs to no other unit is taken for a job. */
static int signal_jobs(struct unit *unit, int signal)
{
    if (released)
        return 0;

    int count = cgroup_signal(CGROUP_JOBS, signal);
    if (count == -ENOTSUP)
        return process_signal_descendants(signal, unit_owns_session);
    return MAX(count, 0) + unit_signal_group(unit, signal);
}

static void ended(struct unit *unit)
{
    if (released)
        return;
    log_line("the agent %s; starting it again", control_describe_end(unit->wait_status));
    cgroups_renew_jobs();
    unit_restart(unit);
}

static const struct unit_type agent_type = {
    .start = start,
    .signal_others = signal_jobs,
    .ended = ended,
    .backoff_max_ms = BACKOFF_MAX_MS,
};

static struct unit agent = {.type = &agent_type};

int agent_listen(struct error *err)
{
    int r = fs_mkdirs(CONTROL_RUN_FOLDER, 0755, err);
    if (r < 0)
        return error_wrap(err, r, "init needs a tmpfs on /run that its user can write to");

    listener = listener_open(CONTROL_AGENT_SOCKET, 0600, err);
    return MIN(listener, 0);
}

void agent_start(void)
{
    unit_start(&agent);
}

void agent_release(void)
{
    released = true;
    if (agent.phase == UNIT_WAITING)
        unit_stop(&agent, 0);
}
