/*
 * A server's command runs on the host as the owner. If a workstation could write the program, or
 * something that it loads, it could run code there too.
 */
#pragma once

#include "lib/json/json.h"

/*
 * Refuses a command, working folder, PATH entry or file among the arguments that lies where a
 * workstation can write. A folder among the arguments is allowed: that is data to be served.
 */
int program_check(const cJSON *spec, struct error *err);
