/* Environment variables in a buffer: NAME=value entries, each ended by a NUL. */
#pragma once

#include "lib/base/buf.h"

struct slice variables_name(struct slice entry);
bool variables_have(const struct buf *list, struct slice name);

/* The first value that is offered for a name is the one that stays. */
void variables_offer(struct buf *list, struct slice entry);

/* As execve takes them, in one allocation. */
char **variables_to_vector(const struct buf *list);
