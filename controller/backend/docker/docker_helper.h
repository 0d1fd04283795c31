/*
 * Short commands of Berth's own on the engine. Most run in a container of their own, of Berth's
 * image, as root with a read-only system.
 */
#pragma once

#include "controller/base/record.h"
#include "lib/io/stream.h"

struct docker_helper {
    const char *image_id; /* one of Berth's own; NULL for the current one */
    const cJSON *command; /* with none, the container is only created */
    const cJSON *host;    /* a HostConfig. It has only the capabilities that this adds. */
    struct buf *output;   /* gets what it prints; may be NULL */

    /* In place of `output`: is given its input and output, and the container ends with it. */
    int (*converse)(struct stream *stdio, void *context, struct error *err);
    void *context;
};

/* Returns the command's exit status, or what `converse` does. Sets no time limit. */
int docker_run_once(const struct docker_helper *helper, struct error *err);

/* A HostConfig for work on anybody's files in `mounts`, with no network. The caller frees it. */
cJSON *docker_chore_host(const cJSON *mounts);

/* For files that the controller's user cannot touch. `argv` may be NULL. Any status but 0 fails. */
int docker_run_chore(const char *const *argv, const cJSON *mounts, struct error *err);

/* For a quick command. Appends what it prints; if it fails, its own words are in `err`. */
int docker_helper_run(const cJSON *command, const cJSON *host, struct buf *output,
                      struct error *err);

/* The same in the record's runtime. */
int docker_helper_exec(const struct record *record, const cJSON *command, struct buf *output,
                       struct error *err);
