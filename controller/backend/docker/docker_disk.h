/* The reserve on the engine's disk, which may be on another machine. A helper there measures it. */
#pragma once

#include "lib/disk/space.h"
#include "lib/io/fiber.h"

/*
 * Runs `work` in a fiber, if the disk has room for `bytes`, and cancels it once the disk is down to
 * the reserve. Either gives -ENOSPC. The work must be such that the engine ends it too.
 */
int docker_disk_guard(int64_t bytes, fiber_work *work, void *argument, struct error *err);

/* The helper's line: a block's size, all blocks and the free ones, all inodes and the free ones. */
bool docker_disk_parse(struct slice line, int64_t reserve, struct space *space);
