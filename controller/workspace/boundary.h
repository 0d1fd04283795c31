/* What stands between a workstation and the host, in honest words. See docs/guides/security.md. */
#pragma once

#include "controller/workspace/workspace.h"

/* What is in force, as the back end describes it; for one that is stopped, what will be. */
struct runtime boundary_in_force(struct workspace *workspace);

/* One line on that; or with both NULL, on a workspace made now. The caller frees it. */
char *boundary_describe(const struct record *record, const struct runtime *runtime);

/* Fails with -ENOBOUNDARY, the reason that is in the runtime's `last_words`, and the choices. */
int boundary_refuse(const struct workspace *workspace, const char *last_words, struct error *err);
