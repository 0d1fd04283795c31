/*
 * The programs through which git and git-lfs reach the controller. Neither sees a token, and the
 * controller trusts neither.
 */
#pragma once

#include "lib/cli/cli.h"

#define GIT_HELPER_NAME "git-remote-berth"

/* This program under that name: see gitremote-helpers(7). */
extern const struct cli_verb git_helper_program;

/* A standalone transfer agent: see git-lfs's custom-transfers.md. */
extern const struct cli_verb git_lfs_verb;

/* Adds the folder that this program lies in to its PATH, so that jobs' git finds both. */
void git_helper_offer(void);
