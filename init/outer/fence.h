/* The fence's rules. lib/protocol/fence.h says what a RULE is; a list ends with NULL or "--". */
#pragma once

#include "lib/base/error.h"
#include "lib/linux/ip_range.h"

/*
 * Fences what comes in on `link`, which leads to the workstation. Until fence_set at most DNS
 * passes. `resolver_file` must be the engine's own, with nothing running that could have changed
 * it.
 */
int fence_build(unsigned link, const char *resolver_file, struct error *err);

/* Whether the back end has said that this runtime is to have one. */
bool fence_has_allowlist(void);

/* Replaces the rules of that fence. */
int fence_set(char *const rules[], struct error *err);

/* The parts of a fence, between whose beginning and commit a caller adds hooks that go to "out". */
#define FENCE_LOG_GROUP 1
#define FENCE_LOOPBACK 1
void fence_begin(const char *resolver_file, bool logs, bool has_allowlist);
void fence_accept_link(const char *chain, unsigned key, unsigned relation, unsigned link);
void fence_accept_discovery(const char *chain);
void fence_accept_answers(const char *chain);
int fence_commit(char *const rules[], struct error *err);

/* A range that is known to be well written. */
const struct ip_range *fence_range(const char *text, struct ip_range *range);
#define FENCE_RANGE(text) fence_range(text, &(struct ip_range){0})
