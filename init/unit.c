#include "init/unit.h"

#include "lib/base/log.h"

#include <signal.h>
#include <sys/wait.h>

#define BACKOFF_FIRST_MS 100
#define HEALTHY_RUN_MS 10000

/* A process that is stuck in the kernel outlasts SIGKILL. It must not hold its unit for ever. */
#define KILL_TIMEOUT_MS 2000

/* Those that are up, stopping or being killed. */
static LIST_HEAD(, unit) running;

static void end_run(struct unit *unit)
{
    loop_cancel_timer(&unit->timer);
    LIST_REMOVE(unit, link);
    unit->phase = UNIT_DOWN;
    unit->pid = 0;
    unit->type->ended(unit);
}

static void begin_killing(struct unit *unit)
{
    unit->phase = UNIT_KILLING;
    loop_set_timer(&unit->timer, KILL_TIMEOUT_MS);
    if (unit->pid)
        kill(unit->pid, SIGKILL);
}

static bool is_over(struct unit *unit)
{
    if (unit->phase == UNIT_KILLING)
        return unit->type->signal_others(unit, SIGKILL) <= 0 && !unit->pid;
    return !unit->pid && unit->type->signal_others(unit, 0) <= 0;
}

static void on_timer(struct timer *timer)
{
    struct unit *unit = CONTAINER_OF(timer, struct unit, timer);

    if (unit->phase == UNIT_WAITING) {
        unit_start(unit);
    } else if (unit->phase == UNIT_KILLING) {
        end_run(unit);
    } else {
        begin_killing(unit);
        if (is_over(unit))
            end_run(unit);
    }
}

void unit_start(struct unit *unit)
{
    loop_cancel_timer(&unit->timer);
    unit->timer.fire = on_timer;
    unit->phase = UNIT_UP;
    unit->stop_wanted = false;
    unit->started_ms = now_ms();
    LIST_INSERT_HEAD(&running, unit, link);

    pid_t pid = unit->type->start(unit);
    unit->pid = unit->session = MAX(pid, 0);
    if (pid < 0) {
        log_line("cannot start a process: %s", strerror(-pid));
        unit->wait_status = W_EXITCODE(EXIT_FAILURE, 0);
        end_run(unit);
    }
}

void unit_restart(struct unit *unit)
{
    if (now_ms() - unit->started_ms >= HEALTHY_RUN_MS)
        unit->backoff_ms = 0;
    unit->phase = UNIT_WAITING;
    loop_set_timer(&unit->timer, unit->backoff_ms);
    unit->backoff_ms = MIN(MAX(unit->backoff_ms * 2, BACKOFF_FIRST_MS), unit->type->backoff_max_ms);
}

void unit_stop(struct unit *unit, int64_t grace_ms)
{
    unit->stop_wanted = true;
    if (unit->phase == UNIT_WAITING) {
        loop_cancel_timer(&unit->timer);
        unit->phase = UNIT_DOWN;
        unit->type->ended(unit);
    } else if (unit->phase == UNIT_UP) {
        unit->phase = UNIT_STOPPING;
        loop_set_timer(&unit->timer, grace_ms);

        /* Many programs take a second SIGTERM to mean "give up", so none is sent two. */
        bool reached = unit->type->may_daemonize && unit->type->signal_others(unit, SIGTERM) > 0;
        if (reached)
            unit->type->signal_others(unit, SIGCONT);
        else if (unit->pid && kill(unit->pid, SIGTERM) == 0)
            kill(unit->pid, SIGCONT);
    }
}

int unit_signal_group(struct unit *unit, int signal)
{
    return unit->session && kill(-unit->session, signal) == 0;
}

bool unit_owns_session(pid_t session)
{
    struct unit *unit;

    LIST_FOREACH(unit, &running, link)
        if (unit->session == session && unit->phase != UNIT_KILLING)
            return true;
    return false;
}

static void note_exit(struct unit *unit, int wait_status)
{
    bool others_may_stay =
        unit->type->may_daemonize && (wait_status == 0 || unit->phase == UNIT_STOPPING);

    unit->pid = 0;
    unit->wait_status = wait_status;
    if (!others_may_stay)
        begin_killing(unit);
}

bool unit_reap(void)
{
    struct unit *unit, *next;
    int wait_status;
    pid_t pid;

    while ((pid = waitpid(-1, &wait_status, WNOHANG)) > 0)
        LIST_FOREACH(unit, &running, link)
            if (unit->pid == pid)
                note_exit(unit, wait_status);

    /* Orphans come to init, so the last process of a run always ends here. */
    for (unit = LIST_FIRST(&running); unit; unit = next) {
        next = LIST_NEXT(unit, link);
        if (is_over(unit))
            end_run(unit);
    }
    return pid == 0;
}
