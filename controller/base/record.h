/* What is stored about a workspace: all that it takes to make its runtime again. */
#pragma once

#include "lib/json/json.h"

/* These values are stored. */
enum workspace_state {
    WORKSPACE_STOPPED = 0,
    WORKSPACE_RUNNING = 1,
    WORKSPACE_DESTROYED = 2, /* its files remain until they are pruned */
};

/* These too. A runtime that is pending is being changed, and `state` is what it is to become. */
enum pending {
    PENDING_NOTHING = 0,
    PENDING_RUNTIME = 1,
    PENDING_STORAGE = 2, /* at a first start, when the storage may not be there yet either */
};

enum kind {
    KIND_WORKSPACE,
    KIND_SANDBOX,  /* it keeps nothing, has no row, and is forgotten when the controller ends */
    KIND_ATTACHED, /* a machine that Berth did not make */
};

/* The next three are stored by name. */
enum profile {
    PROFILE_WORKSTATION,
    PROFILE_HARDENED,
    PROFILE_PRIVILEGED, /* no boundary; only the owner chooses it, for one workspace at a time */
};

enum network {
    NETWORK_BRIDGE,
    NETWORK_NONE,
    NETWORK_ALLOWLIST,
};

enum storage {
    STORAGE_NONE, /* or not yet chosen by the back end */
    STORAGE_BIND,
    STORAGE_VOLUME,
    STORAGE_CLAIM,
};

#define WORKSPACE_STATES 3
#define WORKSPACE_NAME_MAX 64
#define GRANT_ID_SIZE 17
#define HOSTNAME_SIZE 64
#define SPARE_MARK "+spare" /* ends a name that nobody can give */
extern const char *const workspace_state_names[],
    *const profile_names[], *const network_names[], *const storage_names[];

/* Those that a setting or an assistant may name: all but the last. */
extern const char *const bounded_profile_names[];

/* The place of `name` in such a list, or `fallback` if it is NULL or not there. */
unsigned record_choice(const char *const *names, const char *name, unsigned fallback);

/* It owns its strings, of which only id, name and backend are never NULL. */
struct record {
    char *id, *name;
    enum kind kind;
    enum workspace_state state;
    enum pending pending;
    bool filling; /* a feature has yet to put its first files there, so no call may run in it */
    bool leased;  /* a sandbox that is to vanish when it stops: see agent/methods.h */
    char grant[GRANT_ID_SIZE]; /* of the client whose sandbox it is, or "": see auth/grant.h */

    char *backend, *engine_id;
    int64_t generation; /* counts runtimes, so that a new one can be tried beside the old */
    char *image;
    bool image_pinned; /* it was asked for by name, so it does not follow BERTH_IMAGE */
    char *image_id;    /* what that name meant when its system was fresh; NULL until it is known */
    bool image_is_saved; /* image_id was made of its container: see workspace/move.h */
    char *runtime;       /* BERTH_RUNTIME as it was when this generation was made */
    enum profile profile;
    enum network network;
    int64_t memory, millicpus;

    enum storage storage;
    char *folder; /* for bind storage that lies outside the data folder */
    char *storage_driver;

    /* Its system layers, which fit only their image: see workspace/systems.h. Each may be NULL. */
    char *system;       /* the one that berth-outer runs, kept while the profile is another */
    char *trial_system; /* one that a recreation is trying */
    char *old_systems;  /* a JSON array of those that were set aside */

    char *endpoint, *endpoint_token;

    int64_t created_at, updated_at;
};

void record_free(struct record *record);
#define AUTO_RECORD CLEANUP(record_free)

struct record record_copy(const struct record *record);

/*
 * Replace one of a record's strings, or every field, with a copy. A string that stays the
 * same stays where it is, so a workspace's id may be held across a wait.
 */
void record_set(char **field, const char *text);
void record_assign(struct record *to, const struct record *from);

bool record_answers_to(const struct record *record, const char *id_or_name);

/* Whether it was started ahead of need, and is nobody's yet. */
bool record_is_spare(const struct record *record);

/* Returns `hostname`. A sandbox has only the first word of its name, as its spare does. */
const char *record_hostname(const struct record *record, char hostname[HOSTNAME_SIZE]);

/* Whether its container is given every privilege. */
bool record_is_privileged(const struct record *record);

/* Whether berth-outer builds a boundary in that container. */
bool record_has_outer(const struct record *record);

/* And its system is a layer in its storage, which it is not while an older Berth's runtime runs. */
bool record_has_layer(const struct record *record);

/* Whether its storage must have the folder for system layers. An older workspace has none. */
bool record_has_systems(const struct record *record);

/* For workspace_update and the life cycle alone. */
int record_save(const struct record *record, struct error *err);
int record_delete(const struct record *record, struct error *err);

/* Hands each stored record, oldest first, to `take`. */
int record_load_all(void (*take)(const struct record *record), struct error *err);
