/* One honest line on what stands between a workstation and the host. See docs/guides/security.md.
 */
#pragma once

#include "controller/base/record.h"

/* For `record`, or with NULL for a workspace made now. The caller frees it. */
char *boundary_describe(const struct record *record);
