/*
 * The ordered shutdown: jobs and services, which may still need Docker; then Docker and its
 * containers; then the agent and whatever is left. Each step ends as soon as its processes have.
 */
#pragma once

#include "lib/base/util.h"

void shutdown_begin(void);

/* Takes every step that is due. Returns true once there is nothing left to wait for. */
bool shutdown_advance(void);
