/* Works out from a project's files which commands check it. These functions block. */
#pragma once

#include "lib/json/json.h"

struct checks_query {
    const char *folder;
    const cJSON *names; /* an array; NULL or empty means whichever of the usual ones exist */
    bool install;
};

/*
 * Appends {name, command} to `plan` for each step in order. Those that install come first, and
 * *install_left_out says whether there are such that the query did not ask for.
 */
int checks_plan(const struct checks_query *query, cJSON *plan, bool *install_left_out,
                struct error *err);

#define CHECKS_INSTALL "install"
