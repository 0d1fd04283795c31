/* Changes as a patch that `git apply` takes in the owner's folder. */
#pragma once

#include "controller/features/folder/folder.h"

int patch_of_changes(const struct folder *folder, const struct items *changes, struct buf *out,
                     struct error *err);
