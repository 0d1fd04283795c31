/*
 * A project quota on the workspace's folders, where their file system enforces those. The kernel
 * lets nobody in a user namespace move a file out of its project.
 */
#pragma once

#include "lib/base/util.h"

/* Lifts the last run's limit. With `wanted`, puts the folders in a project; false if it cannot. */
bool quota_prepare(bool wanted);

/* In bytes, with each inode taken for SPACE_OF_INODE if that is more. 0 is no limit. */
int64_t quota_used(void);
bool quota_set(int64_t limit);
