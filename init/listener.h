/* The Unix sockets that init holds, so that clients queue while their server restarts. */
#pragma once

#include "lib/base/error.h"

#include <sys/types.h>

/* Returns a listening socket. It replaces a stale one, but never one that still answers. */
int listener_open(const char *path, mode_t mode, struct error *err);
