/* One-line diagnostics on standard error. Control codes are replaced, so any text may be logged. */
#pragma once

#include "lib/base/util.h"

void log_line(const char *format, ...) PRINTF(1);
