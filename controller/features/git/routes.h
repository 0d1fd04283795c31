/*
 * Tells git in each workstation which addresses to bring to the controller: those that may be of a
 * listed repository. It is only a hint. The controller judges each request for itself.
 */
#pragma once

#include "controller/workspace/workspace.h"

/* {origins, starts}: the hosts, and how such addresses begin. Both are empty if none is listed. */
cJSON *routes_describe(void);

/* The feature's hooks, and the settings'. */
void routes_started(struct workspace *workspace);
void routes_connected(void *workspace);
void routes_changed(void);
