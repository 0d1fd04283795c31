/* Says where a text comes closest to something that it does not hold, in linear time. */
#pragma once

#include "lib/base/buf.h"

/* Appends a sentence, followed by the nearest lines if there are any. */
void nearest_describe(struct slice text, struct slice wanted, struct buf *out);
