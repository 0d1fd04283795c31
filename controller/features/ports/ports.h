/* Reaching a workstation's servers from the host. */
#pragma once

#include "controller/base/feature.h"

extern struct ports_settings {
    char *hosts, *range;
} ports_settings;

extern const struct cli_verb ports_verb;
