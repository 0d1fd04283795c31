/* The workstation's way out: from its own network namespace, through the container's. */
#pragma once

#include "lib/base/error.h"

/* With the host's privilege, before anything runs in the namespace of the process `inside`. */
int network_connect(pid_t inside, struct error *err);
