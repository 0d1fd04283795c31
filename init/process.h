/* Making and finding init's descendants. */
#pragma once

#include "lib/base/error.h"

#include <limits.h>

#define PROCESS_PASSED_MAX 3

/*
 * Forks. The child has default signal handling and is in the cgroup `group`, unless that is NULL.
 * Returns as fork does, but with a negative errno.
 */
pid_t process_fork(const char *group);

/* In a child: leaves init's session and standard input behind. */
void process_detach(void);

/* In a child: moves `fds` to 3, 4 and so on, where they survive exec, and closes all others. */
void process_pass(const int *fds, int count);

/* In a child: execs, or says why not on standard error and exits as a shell would. */
void process_exec(const char *const argv[]) __attribute__((noreturn));

/* Runs a program to its end, with no output. For boot and for children: it blocks. */
bool process_succeeds(const char *const argv[]);

/* Whether a program is on PATH, and if so where. */
bool process_find_program(const char *name, char path[PATH_MAX]);

/* The path of the berth-agent beside init's own executable. */
const char *process_agent_path(void);

/*
 * Signals init's living descendants, apart from the sessions that `spared` picks and all below
 * them, and returns how many there were. `spared` may be NULL.
 */
int process_signal_descendants(int signal, bool (*spared)(pid_t session));
