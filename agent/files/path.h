/* Paths as tools take and show them. See lib/json/filename.h for names that are not UTF-8. */
#pragma once

#include "lib/json/json.h"

#include <limits.h>
#include <sys/stat.h>

struct path {
    char real[PATH_MAX];  /* absolute, for system calls; links are not resolved */
    char shown[PATH_MAX]; /* for replies: relative if in the workspace, and fit to pass back */
};

/* A relative `text` starts at `base`, or at the workspace if that is NULL. NULL means ".". */
int path_parse(const char *text, const struct path *base, struct path *path, struct error *err);

/* The spelling for replies of an absolute path. */
cJSON *path_json(struct slice real);

/* Follows links. If nothing is there, the error suggests a name that is. */
int path_stat(const struct path *path, struct stat *st, struct error *err);
int path_fail_missing(const struct path *path, struct error *err);

/* "file", "directory", "FIFO" and so on. */
const char *path_type_name(mode_t mode);
