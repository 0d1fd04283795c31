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

/* The shell reads its descriptor `number`. Unless `gate` is -1, it first waits for that one's end.
 */
void script_command_init(struct script_command *command, int number, int gate);
int script_write(int fd, const char *script, int number, char *const *envp);

/* Whether the script does no more than start one program, so that the shell need not stay. */
bool script_is_one_program(const char *script, char *const *envp);
