/* The host name of a workstation that was a spare: see lib/protocol/spare.h. */
#pragma once

#include "lib/base/error.h"

/* Does nothing if `name` is NULL, or the workstation has a name of its own. */
int hostname_adopt(const char *name, struct error *err);

bool hostname_was_adopted(void);

/* As the agent starts, and before any service does: adopts the name that it had. */
void hostname_recall(void);
