/*
 * The servers that the owner has registered, who may attach them (consent.c), and their specs with
 * the secrets in place (fill.c). Being here gives no workspace anything.
 */
#pragma once

#include "controller/base/secrets.h"
#include "controller/features/gateway/spec.h"

/*
 * Only the owner makes one, and it stays in the list until the controller stops, even if revoked.
 * So it may be kept across a wait, and so may a loop over them. Its name and spec never change.
 */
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

    TAILQ_ENTRY(registration) entry;
};

TAILQ_HEAD(registration_list, registration);
extern struct registration_list registrations;

#define REGISTRATIONS(each)                                                                        \
    TAILQ_FOREACH(each, &registrations, entry)                                                     \
        if (!(each)->revoked)

int registry_load(struct error *err);
void registry_unload(void);

/*
 * Held while a registration or an attachment changes, on disk and then in memory. That is why a
 * revocation cannot be overtaken. It is never held while a server is waited for.
 */
extern struct fiber_lock registry_lock;

int registry_find(const char *name, struct registration **found, struct error *err);

/* Checks the name of a secret. *found is the server that it is for, or NULL if there is none. */
int registry_find_by_secret(const char *name, struct registration **found, struct error *err);

/* `values` become its secrets: see values_extract. */
int registry_add(const char *name, const cJSON *spec, const cJSON *values,
                 struct registration **added, struct error *err);

int registry_set_dynamic(const char *name, bool dynamic, struct registration **changed,
                         struct error *err);

/* The secret for a placeholder, as in secrets.h. One that is plain is no credential. */
const cJSON *registry_secret_find(const struct registration *registration, const char *key);
bool registry_secret_is_plain(const struct registration *registration, const char *key);
int registry_secret_get(const struct registration *registration, const char *key, char **value,
                        struct error *err);

/* Its stored attachments go in the same transaction. For attachments_revoke. */
int registry_remove(const char *name, struct registration **removed, struct error *err);

/* "mcp:SERVER:key", for the caller to free. */
char *registry_secret_name(const char *server, const char *key);

/* What the server has that needs the owner's consent, as in "it %s"; or NULL. */
const char *consent_needed(const struct registration *registration);

/* -EPERM, with the owner's commands, if consent is needed. `workspace_id` may be NULL. */
int consent_check(const struct registration *registration, const char *workspace_id,
                  struct error *err);

/*
 * The spec, filled in. A remote server also gets a `token`, which is not the one `rejected`. For
 * the others, `args` and `env` are lists, as for exec. `hidden` lists what the server must not get
 * into a workstation by repeating it.
 */
int fill_spec(struct registration *registration, const cJSON *config, const char *rejected,
              cJSON **filled, struct error *err);

/* Fills a copy of a remote server's URL, in place. */
int fill_url(const struct registration *registration, cJSON *url, struct error *err);
