/* Files that programs on the host run or obey without being asked, and so must be read first. */
#pragma once

#include "controller/features/folder/folder.h"

/* Adds those of `changes` to the report's "review". Their paths begin at `root` on the host. */
int review_changes(const char *root, const struct items *changes, cJSON *report, struct error *err);
