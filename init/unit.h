/*
 * A supervised process, with whatever it leaves behind: the agent, Docker's keeper, or a service.
 * A run is over only when all of that is gone. What happens next is for the unit's owner to say.
 */
#pragma once

#include "init/loop.h"

#include <sys/types.h>

enum unit_phase {
    UNIT_DOWN,
    UNIT_UP,
    UNIT_STOPPING, /* asked to end, and within its grace */
    UNIT_KILLING,
    UNIT_WAITING, /* for its back-off to pass */
};

struct unit;

struct unit_type {
    /* Forks the main process, and returns its pid or a negative errno. */
    pid_t (*start)(struct unit *unit);

    /* Signals a run's other processes (0 only counts) and returns how many there are. */
    int (*signal_others)(struct unit *unit, int signal);

    /* The unit is down. This may start it again. */
    void (*ended)(struct unit *unit);

    int64_t backoff_max_ms;
    bool may_daemonize; /* after a clean exit, the others carry on as the unit */
};

struct unit {
    const struct unit_type *type;
    enum unit_phase phase;
    pid_t pid;     /* 0 once it has been reaped */
    pid_t session; /* the pid that it had */
    int wait_status;
    bool stop_wanted;
    int64_t started_ms, backoff_ms;
    struct timer timer;
    LIST_ENTRY(unit) link;
};

/* If the fork fails, the run ends as if with status 1. */
void unit_start(struct unit *unit);

/* Starts it after a delay that doubles with each short run. The first restart is immediate. */
void unit_restart(struct unit *unit);

/* SIGTERM now, and SIGKILL after the grace. */
void unit_stop(struct unit *unit, int64_t grace_ms);

/* A `signal_others` for the main process's group, which counts as one. */
int unit_signal_group(struct unit *unit, int signal);

bool unit_owns_session(pid_t session);

/* Reaps every child that has ended, and ends the runs that are over. False if no child is left. */
bool unit_reap(void);
