/* The repository of a fork, or of a workspace from an archive. These are as in struct feature. */
#pragma once

#include "controller/workspace/workspace.h"

void copy_describe(const struct workspace *source, cJSON *traits);
int copy_record(struct workspace *copy, const cJSON *traits, bool is_fork, cJSON *notes,
                struct error *err);
