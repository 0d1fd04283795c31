/* A definition in the form that init runs: the file that goes with CONTROL_START. */
#pragma once

#include "agent/services/definition.h"

/* Returns a descriptor. May wait for the environment. */
int recipe_open(const struct definition *definition, struct error *err);
