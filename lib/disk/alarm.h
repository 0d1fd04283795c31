/*
 * Lets the watcher sleep while nothing runs, on the kernel's word alone: a performance counter on
 * each thread of the workstation. Nothing can be written or forked without one of them running.
 */
#pragma once

#include <signal.h>
#include <sys/types.h>

#define ALARM_SIGNAL SIGIO

/*
 * Has ALARM_SIGNAL sent to the thread `sleeper` once any process runs, other than PID 1 and itself.
 * It takes the host's CAP_SYS_ADMIN. Returns 0 or a negative errno.
 */
int alarm_set(pid_t sleeper);

void alarm_clear(void);
