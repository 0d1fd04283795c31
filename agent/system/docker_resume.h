/*
 * Brings back the nested containers that were running when dockerd last ended, whether it was
 * stopped or died. Their ids wait in a file in Docker's data folder until they have been started.
 */
#pragma once

#include "lib/base/buf.h"

/*
 * Adds to that file what dockerd's own records say is running. Call it before dockerd starts, when
 * they still show a crash's victims, and before it is stopped.
 */
int docker_resume_note(const char *data_root, struct error *err);

/* Waits until dockerd answers. */
int docker_resume_await(struct error *err);

/* Starts them in the order in which they were started before. Those that fail are named. */
int docker_resume_start(const char *data_root, struct buf *failures, struct error *err);
