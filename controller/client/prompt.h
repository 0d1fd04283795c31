/* Asking the owner for a line, or for a value that must not be shown. */
#pragma once

#include "lib/base/buf.h"

/* Asks on the terminal, or with no terminal reads all of standard input. */
int prompt_read(const char *prompt, bool hidden, struct buf *answer, struct error *err);
