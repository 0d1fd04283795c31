/* Takes from this process all but the means to work on the sockets that it is given. */
#pragma once

#include "lib/base/error.h"

/* From then on it can open no file or socket, run no program, and signal or trace no process. */
int confine(struct error *err);
