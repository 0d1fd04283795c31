/*
 * Hands a script to the shell as `bash -c` would have it, but in memory and not in argv. So it has
 * no size limit, needs no disk, and `pkill -f` of a word in it does not kill the shell itself.
 */
#pragma once

#include "lib/base/util.h"

struct script_command {
    const char *argv[4];
    char loader[256];
};

/* Returns a descriptor that the shell must be given as its `number`, or a negative errno. */
int script_open(const char *script, int number, char *const *envp, struct script_command *command);

/* The two halves of that. Unless `gate` is -1, bash first waits for that descriptor's end. */
void script_command_init(struct script_command *command, int number, int gate);
int script_write(int fd, const char *script, int number, char *const *envp);

/* Whether the script does no more than start one program, so that the shell need not stay. */
bool script_is_one_program(const char *script, char *const *envp);
