/* What the broker is doing for one workspace. It lies in struct workspace; zeroed is idle. */
#pragma once

#include "lib/io/fiber.h"

#define GIT_WARNING_MAX 1024

struct git_activity {
    struct fiber_lock mirrors; /* held while one of its mirrors changes, and during a push */
    unsigned just_fetched;     /* while not 0, a fetch from inside need not ask the remote again */
    unsigned serving;          /* fetches from inside */
    struct waitq served;
    int64_t next_turn;             /* when the next of them may begin */
    char warning[GIT_WARNING_MAX]; /* from its clone */
};
