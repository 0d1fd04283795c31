/* Works out from a project's files which commands check it. */
#pragma once

#include "agent/files/path.h"

struct checks {
    struct path folder;
    const cJSON *names; /* an array; NULL or empty means whichever of the usual ones exist */
    bool install;

    cJSON *offers;         /* while planning: {name, command} for all that the project could run */
    cJSON *steps;          /* {name, command} for each in order; those that install come first */
    bool install_left_out; /* there are such, and they were not asked for */
};

/* For fiber_offload, with a struct checks. */
int checks_plan(void *argument, struct error *err);

#define CHECKS_INSTALL "install"
