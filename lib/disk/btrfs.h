/* To statfs, btrfs counts data as free until it is committed, which can be 30 s of writing. */
#pragma once

#include <stdint.h>

/* The bytes of such data on the file system of a folder; 0 if sysfs does not say. */
uint64_t btrfs_uncommitted(int folder);
