/* Reaching a workstation's servers from the host. */
#pragma once

#include "controller/base/feature.h"

extern const struct cli_verb ports_verb;
