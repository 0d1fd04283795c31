/* From a process_spec to a running child: its descriptors, its command line, and the exec. */
#pragma once

#include "agent/exec/process.h"
#include "agent/exec/process_tree.h"

/* The agent's ends of the child's descriptors; -1 where there is none. */
struct spawn_ends {
    int input;
    int output[JOB_STREAMS];
    int terminal; /* the child's side, which keeps it open whatever the child closes */
};

void spawn_ends_close(struct spawn_ends *ends);

/* Sets tree->leader, and `ends`, which needs closing whether or not this fails. Does not wait. */
int spawn_start(const struct process_spec *spec, char *const *envp, struct process_tree *tree,
                struct spawn_ends *ends, struct error *err);
