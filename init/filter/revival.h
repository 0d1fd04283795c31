/* Starts the filter again, with the rules that it had, when a signal has ended it. */
#pragma once

#include "lib/base/error.h"
#include "lib/base/slice.h"

#define REVIVAL_RULES_MAX MIB

/* Returns in a child, and again in each that replaces it. The parent exits when one of them has. */
int revival_begin(struct error *err);

/* For the next child. It finds none if this one dies part-way. */
void revival_keep_rules(struct slice words);
struct slice revival_kept_rules(void);
