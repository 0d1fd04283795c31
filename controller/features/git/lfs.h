/* Git LFS in a push. A pointer is no use without its file, so the remote must have that first. */
#pragma once

#include "controller/features/git/staging.h"

/* Has the workstation upload the objects with these ids, which are separated by spaces. */
struct lfs_supplier {
    int (*upload)(const char *oids, void *context, struct error *err);
    void *context;
};

/*
 * Fails, naming a file, if the staged commits up to `tips` bring a pointer whose object the remote
 * lacks, even after `supplier` has been asked. With no supplier, git-lfs has had its turn already.
 */
int lfs_check(const struct staging *staging, struct slice tips, const struct git_remote *remote,
              const struct lfs_supplier *supplier, struct error *err);
