/*
 * Makes a fresh root file system the workspace's own again: one job reinstalls the apt packages
 * that were added and runs ~/.config/berth/setup.sh. One that is cut short runs at the next boot.
 * A system that has had its job gets only the listed packages that it has never been given.
 */
#pragma once

#include "lib/json/json.h"

/* For init's agent, before it serves anyone. Does not wait. */
void provision_start(void);

/* Adds `setup` to a status, if this agent has run that job or something is amiss. */
void provision_describe(cJSON *status);
