/* For workspace.c: the listed workspaces by id and by name, so that a call walks no list. */
#pragma once

#include "controller/workspace/workspace.h"

void index_add(struct workspace *workspace);
void index_remove(struct workspace *workspace);
