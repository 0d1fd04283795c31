/* Whether a job is waiting for someone to type, judged from the system calls that it sleeps in. */
#pragma once

#include "agent/exec/input.h"

enum reading {
    READING_NOT,
    READING_AMONG_OTHERS, /* it waits for input or for something else, as an event loop does */
    READING_BLOCKED,
};

/* While any of the job's processes computes, none waits. */
enum reading reading_of(const struct input *input);

/* Whether one of them waits, even while others work; or may do so where it cannot be seen. */
bool reading_is_possible(const struct input *input);
