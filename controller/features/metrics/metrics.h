/* What /metrics reports, in Prometheus's text format. Counts begin anew with each controller. */
#pragma once

#include "lib/base/buf.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/*
 * Counts a call that has ended. `tool` is kept, and must be from a table of ours: a name that a
 * caller chose would make a series of its own.
 */
void metrics_count_call(const char *tool, bool failed, int64_t began_us);

/* Asks nothing of an engine or an agent, so it never waits. */
void metrics_write(struct buf *out);
