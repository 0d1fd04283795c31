/*
 * git-remote-berth, which is this program under another name: see gitremote-helpers(7). It lets
 * plain git fetch from the workspace's repository through the controller, and never pushes.
 */
#pragma once

#include "lib/cli/cli.h"

#define GIT_HELPER_NAME "git-remote-berth"

extern const struct cli_verb git_helper_program;

/* Adds the folder that this program lies in to its PATH, so that jobs' git finds the helper. */
void git_helper_offer(void);
