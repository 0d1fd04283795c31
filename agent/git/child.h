/* Programs that git's helpers run and wait for. The agent itself starts none this way. */
#pragma once

#include "lib/base/buf.h"

#define CHILD_ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/*
 * Returns its exit status. Its output is appended to `out`, and it has no input and no say in our
 * errors. With no `out`, it shares all three with us.
 */
int child_run(const char *const *argv, struct buf *out, struct error *err);
