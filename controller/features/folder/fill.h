/* The first copy of a folder into its workspace. One that was cut short can be made again. */
#pragma once

#include "controller/features/folder/folder.h"

/* Sets the report's "path" and "files", and adds to its "leftOut" and "notes". */
int fill_workspace(struct folder *folder, cJSON *report, struct error *err);
