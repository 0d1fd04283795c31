/* The fence's side of the name filter (lib/protocol/name_filter.h). */
#pragma once

#include "init/outer/stage.h"
#include "lib/linux/ip_range.h"

/* The filter's root, and in it a copy of the engine's resolv.conf that nothing inside can change.
 */
#define DIVERT_ROOT STAGE "/filter"

/* These add to the chain "divert". */
void divert_connections(const struct ip_range *range, uint16_t first_port, uint16_t last_port);
void divert_queries(const char *resolver_file);

/*
 * Gives the filter the rules, and prints its report if they ask for one. If they need a filter and
 * none runs, it waits for one, which with `starts` it starts.
 */
int divert_tell_filter(char *const rules[], bool starts, struct error *err);
