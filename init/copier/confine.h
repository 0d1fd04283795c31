/* Takes from a process all but its memory and the descriptors that it has or is sent. */
#pragma once

#include "lib/base/error.h"

int confine_self(struct error *err);
