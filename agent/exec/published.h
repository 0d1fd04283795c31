/*
 * Ports that the workstation's Docker has published. Its proxy listens on one from the moment that
 * the container is made, and hangs up on every client until the server inside listens too.
 */
#pragma once

#include "lib/base/util.h"

/* Whether a proxy holds this TCP port, with nothing behind it yet. No connection is made. */
bool published_is_hollow(uint16_t port);
