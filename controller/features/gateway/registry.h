/* The servers that the owner has registered. Being here gives no workspace anything. */
#pragma once

#include "controller/features/gateway/spec.h"
#include "lib/io/fiber.h"

/* Whoever keeps one across a wait holds a reference. Its name and spec never change. */
struct registration {
    char *name, *endpoint;
    cJSON *spec;
    cJSON *written; /* values that are stored in the spec; `spec` has placeholders for them */
    bool dynamic, revoked;

    /* For gateway/oauth. */
    char *grant_name; /* of the secret that holds its grant */
    struct fiber_lock grant_lock;
    char *challenge; /* the WWW-Authenticate of the latest refusal */
    cJSON *flow;     /* the authorization that the owner is in the middle of */

    unsigned references;
    TAILQ_ENTRY(registration) entry;
};

TAILQ_HEAD(registration_list, registration);
extern struct registration_list registrations;

int registry_load(struct error *err);
void registry_unload(void);

/*
 * Held while a registration or an attachment changes, on disk and then in memory. That is why a
 * revocation cannot be overtaken. It is never held while a server is waited for.
 */
struct fiber_lock *registry_lock(void);
#define SCOPED_REGISTRY_LOCK() AUTO(fiber_unlock) UNUSED struct fiber_lock *held_ = registry_lock()

/* The first takes no reference, and the second does. */
int registry_find(const char *name, struct registration **found, struct error *err);
int registry_hold(const char *name, struct registration **held, struct error *err);

/* Checks the name of a secret, and holds the server that it is for, if that is registered. */
int registry_hold_by_secret(const char *name, struct registration **registration,
                            struct error *err);

/* `values` become its secrets: see values.h. */
int registry_add(const char *name, const cJSON *spec, const cJSON *values, struct error *err);

int registry_set_dynamic(struct registration *registration, bool dynamic, struct error *err);

/* The secret for a placeholder, as secrets_find and secrets_get give it. One that is plain is no
 * credential. */
const cJSON *registry_secret_find(const struct registration *registration, const char *key);
bool registry_secret_is_plain(const struct registration *registration, const char *key);
int registry_secret_get(const struct registration *registration, const char *key, char **value,
                        struct error *err);

/* With the lock held. Its stored attachments go in the same transaction. */
int registry_remove(struct registration *registration, struct error *err);

struct registration *registration_ref(struct registration *registration);
void registration_unref(struct registration *registration);
DEFINE_AUTO(struct registration *, registration_unref)
#define AUTO_REGISTRATION AUTO(registration_unref)

/* "mcp:SERVER:key", for the caller to free. */
char *registry_secret_name(const char *server, const char *key);
