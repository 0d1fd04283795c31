/* The few system calls that reach the host from any namespace. */
#pragma once

#include "lib/base/error.h"

/* Denies them to this process and all that it starts. It needs the host's /sys. */
int filter_calls(struct error *err);
