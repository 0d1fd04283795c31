/* A unified diff of two texts, by Myers's method. Its work is bounded, whatever they hold. */
#pragma once

#include "lib/base/buf.h"

/* Appends the hunks. Texts that differ in very many places get one large hunk. */
void text_diff(struct slice before, struct slice after, struct buf *out);
