/*
 * Keeps a workspace within its limit and out of the host's reserve, from where the workstation
 * cannot reach it: a child of berth-outer, or else a thread of init. It needs neither the agent nor
 * the controller. There is one in a process, and its thread must have every signal blocked.
 *
 * While anything runs it looks at the disk, more often as the room shrinks; otherwise it sleeps.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/disk/meter.h"

struct watcher_setup {
    struct meter_sources sources;
    const char *folder; /* where to make DISK_STATE and DISK_ASK */

    /* A file whose size carries rules_note over to the next start, or -1. */
    int strikes;

    /* It can have no such file, so at a start all that it stores counts against its allowance. */
    bool is_forgetful;

    /* As alarm_set, for the calling thread, and alarm_clear. */
    int (*set_alarm)(void);
    void (*clear_alarm)(void);

    /* With a quota: puts the kernel's limit at the workspace's, or leaves room above for deleting.
     */
    void (*set_quota)(bool is_full);
};

/* Once it returns, a workspace that has no room cannot write. */
int watcher_open(const struct watcher_setup *setup, struct error *err);

/* `listener` is from calls_forward, or negative. Returns only if the workstation must be ended. */
void watcher_run(int listener);
