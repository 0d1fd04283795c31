/*
 * The marks by which overlayfs notes, in a layer, a folder that was replaced or renamed, or a file
 * whose data lies below. They are attributes named trusted.overlay.* for the host's root, and
 * user.overlay.* in a user namespace, and each side is blind to the other's. So Docker's stored
 * layers are converted whenever a workspace crosses the boundary.
 */
#pragma once

#include "lib/base/error.h"

#include <fts.h>

#define MARKS_PRIVILEGED "trusted.overlay."
#define MARKS_INSIDE "user.overlay."

/* Empty attributes of Docker's data folder. They are set in this order, and removed in reverse. */
#define MARKS_BEGUN "user.berth.v1.marks-begun"
#define MARKS_RENAMED "user.berth.v1.marks-renamed"
#define MARKS_WHOLE "user.berth.v1.layers-whole" /* see agent/system/docker_layers.h */

DEFINE_AUTO(FTS *, fts_close)

bool overlay_has_mark(const char *path, const char *name);

/*
 * Gives every mark below `folder` the prefix `to` for `from`. It can be repeated after a kill, or
 * reversed. It opens only folders and follows no link. It changes the working folder meanwhile.
 */
int overlay_rename_marks(const char *folder, const char *from, const char *to, struct error *err);
