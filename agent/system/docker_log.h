/* Keeps dockerd's output in a file of bounded size, and picks out why it gave up. */
#pragma once

#include "lib/io/stream.h"

#define DOCKER_LOG_FILE "/run/berth/dockerd.log"

/*
 * Copies `output` to the file until it ends. dockerd's log lines are structured and its last words
 * are not: those go to `plain_text`, as far as they fit.
 */
void docker_log_record(struct stream *output, struct buf *plain_text);
