/*
 * Starts Docker's keeper, the `berth-agent keep-docker` that configures and runs dockerd. First the
 * child clears the way and looks at the machine, so that init itself never waits for either.
 */
#pragma once

#include "lib/base/util.h"

/* With `only_check`, the keeper exits with 0 if dockerd could start, and starts nothing. */
pid_t keeper_fork(int listener, int report, bool only_check);
