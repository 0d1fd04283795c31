/* The two ways in. Each process has lost the host's privilege before it touches a path inside. */
#pragma once

#include "lib/base/error.h"

#include <sched.h>

/* What the workstation's first process is born with. It takes the other two when all is staged. */
#define INSIDE_FIRST_NAMESPACES                                                                    \
    (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

/* In that process: moves into the staged root and becomes berth-init. Returns only a failure. */
int inside_boot(struct error *err);

/* Runs a command in the namespaces of the process `init`, and returns its pid. */
pid_t inside_enter(pid_t init, char *const argv[], struct error *err);
