/* The verb by which a helper on the host's network tells the controller what to fence off. */
#pragma once

#include "lib/cli/cli.h"

extern const struct cli_verb addresses_verb;
