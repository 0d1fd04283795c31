/*
 * Grants: what the owner has given each client. Over HTTP it shows that by a token, which is stored
 * only as its hash. `berth stdio` is the owner's own program, and just names the grant. All of it
 * is in berth.db and in memory too, so a check never waits.
 */
#pragma once

#include "controller/auth/principal.h"
#include "controller/base/mask.h"

#define GRANTS_MAX 256
#define GRANT_FROM_STDIO "stdio"
#define GRANT_TOKEN_SIZE (sizeof(CLIENT_TOKEN_PREFIX) + CLIENT_TOKEN_DIGITS)

struct grant_terms {
    const char *name;
    bool numbered;           /* a name that is taken becomes NAME-2, and is no error */
    const cJSON *workspaces; /* an array of their names; NULL for all */
    bool read_only;
    const char *signed_in_from; /* where its OAuth client redirects, GRANT_FROM_STDIO, or NULL */
};

int grants_load(struct error *err);
void grants_unload(void);

/*
 * Makes a grant that has no token yet. *client is who its tokens will stand for. One for stdio is
 * made only once for the same terms, so that `berth connect` can be run again.
 */
int grant_create(const struct grant_terms *terms, struct principal *client, struct error *err);

void grant_make_token(char token[GRANT_TOKEN_SIZE]);

/* With a lifetime, the token is OAuth's: it works only in a header, and while BERTH_PUBLIC_URL
 * stays as it is. With 0 it lasts. */
int grant_add_token(const char *id, const char *token, int64_t lifetime_ms, struct error *err);

/* Each sets *client if there is such a grant. */
bool grant_by_token(struct slice token, bool in_header, struct principal *client);
bool grant_by_id(const char *id, struct principal *client);
bool grant_by_name(const char *name, struct principal *client);

bool grant_exists(const char *id);
bool grants_confine_anyone(void);

/* Stores the time, if the stored one is some minutes old. */
void grant_note_use(const char *id);

/* Forgets it, with its tokens. serve/clients.h also ends what its client is doing. */
int grant_delete(const char *id, struct error *err);

/* An array of {name, workspaces, readOnly, signedInFrom, createdAt, lastUsedAt}, oldest first. */
cJSON *grants_describe(void);
