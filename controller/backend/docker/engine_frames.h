/* The Engine's framing of a process's output, where it has no terminal: eight bytes, then data. */
#pragma once

#include "lib/io/stream.h"

enum engine_errors {
    ENGINE_ERRORS_MERGED, /* standard error is read along with standard output */
    ENGINE_ERRORS_LOGGED, /* the first of it goes to the controller's log, and the rest nowhere */
};

/* Takes `framed`. What is written to the result goes to the process's input as it is. */
struct stream *engine_unframe(struct stream *framed, enum engine_errors errors);
