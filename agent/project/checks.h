/* Works out from a project's files which commands check it. These functions block. */
#pragma once

#include "agent/files/path.h"

struct checks {
    struct path folder;
    const cJSON *names; /* an array; NULL or empty means whichever of the usual ones exist */
    bool install;

    cJSON *steps;          /* {name, command} for each in order; those that install come first */
    bool install_left_out; /* there are such, and they were not asked for */
};

int checks_plan(struct checks *checks, struct error *err);

#define CHECKS_INSTALL "install"
