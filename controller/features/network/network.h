/* Where the owner lets workstations connect: BERTH_ALLOW for all, and `berth network` for one. */
#pragma once

#include "controller/base/feature.h"

extern const struct feature network_feature;
extern const struct cli_verb network_verb;
