/*
 * Typing lines of any length into a terminal.
 *
 * While a program leaves line editing to the kernel (canonical mode), the kernel keeps 4,095 bytes
 * of a line and drops the rest. Ctrl-D in the middle of a line hands over what there is and adds
 * nothing, so a longer line goes in pieces. That must wait until the program reads: if it turned
 * line editing off first, as a REPL does when it starts, it would get the Ctrl-D as a NUL.
 */
#pragma once

#include "agent/exec/process_tree.h"

#include <sys/stat.h>

struct typing {
    int terminal; /* the program's side of it; borrowed, like the next two */
    const struct stat *file;
    struct process_tree *readers;

    size_t line_len; /* at least as much as the kernel holds of an unfinished line */
    bool owes_end_of_piece, ended_piece;
};

/*
 * Writes to `fd`, the terminal's other side, as write() does. Fails with -EBUSY if a long line must
 * wait for the program, which nothing announces.
 */
ssize_t typing_write(struct typing *typing, int fd, struct slice bytes);
