/* What is stored about a workspace: all that it takes to make its runtime again. */
#pragma once

#include "lib/json/json.h"

/* These values are stored. */
enum workspace_state {
    WORKSPACE_STOPPED = 0,
    WORKSPACE_RUNNING = 1,
    WORKSPACE_DESTROYED = 2, /* its files remain until they are pruned */
};

/* These too. */
enum unsettled {
    SETTLED = 0,
    UNSETTLED_RUNTIME = 1, /* it is being changed, and `state` is what it is to become */
    UNSETTLED_NEW = 2,     /* the same, at a first start: the storage may not be there yet */
};

#define WORKSPACE_STATES 3
extern const char *const workspace_state_names[WORKSPACE_STATES];

/* It owns its strings, of which only id, name, backend, profile and network are never NULL. */
struct record {
    char *id, *name;
    int64_t state;
    int64_t unsettled;

    char *backend, *engine_id;
    int64_t generation; /* counts runtimes, so that a new one can be tried beside the old */
    char *image, *profile, *network;
    char *runtime;        /* BERTH_RUNTIME as it was when this generation was made */
    int64_t image_pinned; /* it was asked for by name, so it does not follow BERTH_IMAGE */
    int64_t memory, millicpus;

    char *storage; /* "bind", "volume", "claim", or "none" for a sandbox that keeps nothing */
    char *folder;  /* for bind storage that lies outside the data folder */
    char *storage_driver;
    char *endpoint, *endpoint_token;

    char *repository_url, *branch, *static_mcp;
    int64_t cloning; /* its repository is not yet whole, so no call may run in it */
    int64_t created_at, updated_at;

    bool leased;        /* a sandbox that is to vanish when it stops: see agent/lease.h */
    bool made_by_owner; /* while it is being made: the owner asked for it, not an assistant */
};

void record_free(struct record *record);
#define AUTO_RECORD CLEANUP(record_free)

struct record record_copy(const struct record *record);

/*
 * Replace one of a record's strings, or every stored field, with a copy. A string that stays the
 * same stays where it is, so a workspace's id may be held across a wait.
 */
void record_set(char **field, const char *text);
void record_assign(struct record *to, const struct record *from);

/* A state that only a later Berth knows counts as destroyed. */
enum workspace_state record_state(const struct record *record);

/* A sandbox has no row, and is forgotten when the controller ends. */
bool record_is_sandbox(const struct record *record);
bool record_is_hardened(const struct record *record);

/* Whether its container is given every privilege. */
bool record_is_privileged(const struct record *record);

int record_save(const struct record *record, struct error *err);
int record_delete(const struct record *record, struct error *err);

/* Hands each stored record, oldest first, to `take`. */
int record_load_all(void (*take)(struct record *record), struct error *err);
