/* Files that programs on the host run or obey without being asked, and so must be read first. */
#pragma once

#include "controller/features/folder/folder.h"

/* Who runs or obeys a file of that name, or NULL. */
const char *review_reader_of(const char *path);

/* Adds those of `changes` to the report's "review". Their paths begin at `root` on the host. */
int review_changes(const char *root, const struct items *changes, cJSON *report, struct error *err);
