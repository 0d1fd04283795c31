/* What a workspace takes up, by a walk of its folders. It opens only folders, and follows no link.
 */
#pragma once

#include "lib/base/util.h"

#define USAGE_FOLDERS_MAX 32

struct usage_folders {
    int fds[USAGE_FOLDERS_MAX];
    size_t count;
};

/*
 * The bytes in them, and in the files that are deleted but open. Gives a negative errno if a part
 * could be hiding any amount.
 */
int64_t usage_measure(const struct usage_folders *folders);
