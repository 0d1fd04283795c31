/*
 * Mounts, made with the host's privilege. The workstation's are only laid out here, side by side
 * in STAGE; it puts them in their places itself, once it has no privilege that a link in its image
 * could misuse. Their flags are locked by then.
 */
#pragma once

#include "lib/base/error.h"

/* The image's fault and not the host's, and so no reason to do without the boundary. */
#define STAGE_EIMAGE ENOEXEC

#define STAGE "stage"
#define STAGE_IMAGE STAGE "/image"
#define STAGE_ROOT STAGE "/root"

/*
 * Trades the image for an empty root that holds only `folder`, /proc, /sys and /dev, and goes to
 * `folder`. After that, no absolute path leads to anything of the image's.
 */
int stage_leave_image(const char *folder, struct error *err);

/* Makes the workstation's /dev, and binds its lasting folders with their owners mapped. */
int stage_folders(int user_namespace, struct error *err);

/* Makes a folder and binds `source` on it, with these MOUNT_ATTR_ flags set. */
int stage_bind(const char *source, const char *target, uint64_t flags, struct error *err);
