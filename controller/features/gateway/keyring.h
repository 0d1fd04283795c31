/* The desktop's keyring (the Secret Service), through libsecret's `secret-tool`. */
#pragma once

#include "lib/base/error.h"

/* Whether this session has a bus on which a keyring could be. */
bool keyring_is_likely(void);

int keyring_store(const char *name, const char *value, struct error *err);
int keyring_lookup(const char *name, char **value, struct error *err);
int keyring_clear(const char *name, struct error *err);
