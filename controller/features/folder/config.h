/* The settings of a repository that go into a workspace with it. None runs a program or holds a
 * key. */
#pragma once

#include "lib/base/buf.h"

/*
 * Appends a configuration file with those of `listing`, which is the output of `git config -z
 * --list`. Returns whether it left out any credentials.
 */
bool config_carry_over(struct slice listing, struct buf *out);
