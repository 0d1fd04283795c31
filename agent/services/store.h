/*
 * Services as they are kept under the home folder, which outlives the system: NAME.conf holds a
 * definition, and an empty NAME.stopped beside it keeps that service from starting at boot.
 */
#pragma once

#include "agent/services/definition.h"

/* An array of the names that have a definition, sorted. They may not be valid names. */
cJSON *store_list(void);

bool store_has(const char *name);

/* -ENOENT if there is none. */
int store_load(const char *name, struct definition **definition, struct error *err);
int store_save(const char *name, const struct definition *definition, struct error *err);
int store_remove(const char *name, struct error *err);

bool store_is_stopped(const char *name);
int store_set_stopped(const char *name, bool stopped, struct error *err);

/*
 * The length of the longest chain of stored services that this one comes after, or -ELOOP if a
 * chain leads back to it. Faults in the other definitions are theirs, and are passed over.
 */
int store_rank(const char *name, const struct definition *definition, struct error *err);
