/* Bringing the engine into line with the records, after the controller or the engine was away. */
#pragma once

#include "controller/base/record.h"

/*
 * Run at start-up. Finishes changes that were cut short, removes this controller's runtimes that no
 * record names, and joins the workstations that are running. It disturbs no other.
 */
void reconcile_runtimes(void *unused);

/* Removes a runtime. If that fails it is tried again, ever less often, for as long as it is stray.
 */
int reconcile_remove(const struct record *record, struct error *err);
