/* What a sink has left out, for the result. The first are named, and all are counted. */
#pragma once

#include "init/copier/entry.h"
#include "lib/json/json.h"

void omissions_add(const struct file_entry *entry, const char *reason);

/* Hands over {leftOut, leftOutCount}. */
cJSON *omissions_take(void);
