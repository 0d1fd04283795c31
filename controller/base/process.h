/*
 * Programs that the controller runs on the host. Each gets a session of its own, default signals,
 * and no descriptor but those given. No shell is involved, so arguments are only ever text.
 */
#pragma once

#include "lib/base/error.h"

#include <sys/types.h>

#define PROCESS_FDS 4

struct process_spec {
    const char *const *argv; /* argv[0] is looked up on the controller's PATH */
    const char *const *env;  /* NULL for the controller's own */
    const char *cwd;
    int fds[PROCESS_FDS]; /* what its descriptors 0 to 3 are; 0 means /dev/null */
};

/* Zeroed is no process. */
struct process {
    pid_t pid;
    int pidfd;
};

/* Does not wait, so a callback may use it. */
int process_start(const struct process_spec *spec, struct process *process, struct error *err);

/* Returns the exit status, or 128 plus the signal; or fails as a wait does, and it runs on. */
int process_wait(struct process *process);

/* Kills its whole group, unless it has been waited for, and reaps it. */
void process_kill(struct process *process);
#define AUTO_PROCESS CLEANUP(process_kill)

/* Starts it with a socket for its standard input and output, and returns our end. It is reaped
 * when it exits, which it is expected to do once that is closed. */
int process_start_connected(const struct process_spec *spec, struct error *err);

/*
 * Runs a hidden verb of this very program, even after an upgrade, with nearly no environment.
 * `input` is as in `fds`. Returns our end of a socket for packets, whose other end is its
 * PROCESS_SOCKET_FD.
 */
#define PROCESS_SOCKET_FD 3
int process_start_own(const char *verb, int input, struct process *process, struct error *err);

/* For such a verb: whether it was started so. */
bool process_is_run_by_controller(void);
