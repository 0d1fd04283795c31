/*
 * Credentials, which never leave the host. <data>/secrets.json (0600) lists them; a value is in the
 * keyring where there is one, and otherwise in that file.
 *
 * Each is bound to an endpoint and is given out for that endpoint alone, so registering another
 * server under an old name does not hand it the old one's key. Each feature's names have a prefix
 * of their own.
 */
#pragma once

#include "lib/io/fiber.h"
#include "lib/json/json.h"

#define SECRET_VALUE_MAX (64 * KIB)

/* A change runs to its end: a refresh token that is lost half way cannot be had again. */
#define SCOPED_CHANGE(lock)                                                                        \
    SCOPED_SHIELD();                                                                               \
    fiber_lock(lock);                                                                              \
    AUTO(fiber_unlock) UNUSED struct fiber_lock *held_ = lock

extern char *secrets_store; /* BERTH_SECRET_STORE */

int secrets_load(struct error *err);
void secrets_unload(void);

/* The caller frees *value. -ENOKEY if it is not set, or was set for another endpoint. */
int secrets_get(const char *name, const char *endpoint, char **value, struct error *err);

/* With a NULL endpoint, it waits for secrets_bind. One that is `plain` is not a credential. */
int secrets_set(const char *name, const char *endpoint, const char *value, bool plain,
                struct error *err);

/* Its entry, {plain}, until the next wait; or NULL unless it is set for that endpoint. */
const cJSON *secrets_find(const char *name, const char *endpoint);

/*
 * For a value that cannot be had again, so it may take the data folder's reserve. If it still
 * cannot be saved, it is served from memory, and saved as soon as it can be, with a last try in
 * secrets_unload. Until then secrets_unsaved says why not.
 */
void secrets_keep(const char *name, const char *endpoint, const char *value);
const char *secrets_unsaved(const char *name);

/* Binds those that begin with `prefix` and are not yet bound. */
int secrets_bind(const char *prefix, const char *endpoint, struct error *err);

/* -ENOKEY if there is none. */
int secrets_remove(const char *name, struct error *err);
void secrets_remove_plain(const char *prefix);

/* "set", "not set" or "set for another endpoint". */
const char *secrets_state(const char *name, const char *endpoint);

/* {name, store, endpoint} for each that begins with `prefix`. */
cJSON *secrets_list(const char *prefix);
