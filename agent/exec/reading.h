/* Whether a job is waiting for someone to type, judged from the system calls that it sleeps in. */
#pragma once

#include "lib/base/util.h"

#include <sys/stat.h>

/* How many of a job's processes are looked at. */
#define READING_PROCESSES_MAX 64

enum reading {
    READING_NOT,
    READING_AMONG_OTHERS, /* it waits for input or for something else, as an event loop does */
    READING_BLOCKED,
};

/* `input` is the pipe or terminal in question. While any of the processes computes, none waits. */
enum reading reading_of(const pid_t *pids, size_t count, const struct stat *input);

/* Whether one of them waits for it, even while others work; or may do so where it cannot be seen.
 */
bool reading_is_possible(const pid_t *pids, size_t count, const struct stat *input);
