/*
 * The workstation's root: an overlay of three layers.
 *
 *   the system layer   all that the workstation has changed, in a folder that lasts
 *   the owners layer   every entry of the image, with its owner mapped and none of its data;
 *                      and a whiteout for each device node, so it must be of this very image
 *   the image
 *
 * The second is needed because the kernel cannot map the owners of an overlay, which is what an
 * engine makes of an image.
 */
#pragma once

#include "lib/base/error.h"

#define SYSTEM_OLD "old-systems"

/*
 * Mounts the system called `name` on STAGE_ROOT, less the top-level folder `hidden`, and every
 * other system read-only in STAGE/SYSTEM_OLD.
 */
int system_mount(const char *name, const char *hidden, struct error *err);
