/* An engine copies every device node of its host into a privileged container. Most must go. */
#pragma once

#include "lib/base/error.h"

/* Removes nothing, and fails, unless /dev is a copy that belongs to this container. */
int devices_remove_hosts(struct error *err);
