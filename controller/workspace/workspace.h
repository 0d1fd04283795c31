/*
 * The workspaces that this controller knows, in memory, and how a request finds one.
 *
 * Whoever works with a workspace holds a reference, which keeps it allocated and keeps it from
 * counting as idle. Its record may change during any wait, so copy what must stay the same.
 */
#pragma once

#include "controller/auth/principal.h"
#include "controller/backend/backend.h"
#include "controller/base/feature.h"
#include "controller/workspace/link.h"
#include "lib/mcp/tool.h"

#define DEFAULT_WORKSPACE "default"
#define HIDDEN_MARK '+' /* in a name that nobody can give */

#define OUT_OF_MEMORY_NOTICE                                                                       \
    "The workstation ran out of memory, and the kernel ended all of it, with every job."

enum stage {
    STAGE_PLANNED,     /* nothing is stored or made for it yet */
    STAGE_FIRST_START, /* if this start fails, the workspace is forgotten */
    STAGE_ESTABLISHED,
};

struct workspace {
    const struct record record; /* only workspace_update changes it */
    const struct backend *backend;
    struct link link;

    struct fiber_lock lock; /* held while its record or its runtime is being changed */
    struct wake *wake;      /* the start that callers are waiting for */
    enum stage stage;
    cJSON *arguments;       /* of its creation, if any, until the features have had them */
    char *notice;           /* for the next reply: that it had to be started */
    bool ran_out_of_memory; /* that is why its runtime ended */
    void *parts[FEATURES_MAX];

    /* Optional, in place of BERTH_IDLE_STOP and workspace_stop. */
    int64_t idle_ms;
    int (*expire)(struct workspace *workspace, struct error *err);

    unsigned users;
    unsigned onlookers; /* those of the users that put off no idle stop, however long they stay */
    int64_t last_used;
    bool listed;
    TAILQ_ENTRY(workspace) entry;
    LIST_ENTRY(workspace) among_ids, among_names;
};

TAILQ_HEAD(workspace_list, workspace);
extern struct workspace_list workspaces; /* oldest first; destroyed ones and sandboxes too */

int workspaces_load(struct error *err);

/* Closes every link and leaves every workstation running. */
void workspaces_unload(void);

/*
 * References to all that are listed now, ending with NULL: for a walk that waits on the way. A walk
 * is not a use, so it puts off no idle stop.
 */
struct workspace **workspaces_hold_all(void);
void workspaces_release(struct workspace **held);
DEFINE_AUTO(struct workspace **, workspaces_release)

struct workspace *workspace_ref(struct workspace *workspace);
void workspace_unref(struct workspace *workspace);
void workspace_let_go(struct workspace *workspace); /* the same, for what was no use of it */
DEFINE_AUTO(struct workspace *, workspace_unref)
#define AUTO_WORKSPACE AUTO(workspace_unref)
DEFINE_AUTO(struct workspace *, workspace_let_go)

/* A record with a new id and the owner's defaults. */
struct record workspace_default_record(const char *name);

/* Takes the record and lists it. Nothing is stored or made until it is woken. */
struct workspace *workspace_add(struct record *record);
void workspace_unlist(struct workspace *workspace);

/*
 * The same, for one that starts empty, and so may be a spare that runs already. It then has the
 * spare's id. `kind` is that of a sandbox, or NULL.
 */
struct workspace *workspace_add_or_take(struct record *record, const struct spare_kind *kind);

/* Gives a locked spare the name and the client of `wanted`. That is stored by the next update. */
void workspace_rename_spare(struct workspace *spare, const struct record *wanted);

/* The one way in which a record changes: on disk, and then in memory. The lock must be held. */
int workspace_update(struct workspace *workspace, const struct record *next, struct error *err);

/* A feature's own state in a workspace, of its part_size. */
void *workspace_part(const struct workspace *workspace, const struct feature *feature);

int workspace_check_name(const char *name, struct error *err);
int workspace_check_name_is_free(const char *name, struct error *err);
bool workspace_is_uuid(const char *text);

/* For a workspace_create whose `argument` does not match the workspace that has its name. */
int workspace_refuse_different(const struct workspace *existing, const char *argument,
                               struct error *err);

/* Makes a name of any words, for the caller to free; NULL if none of their letters will do. */
char *workspace_name_from(const char *words);

/* What a feature would call a workspace made with these arguments, for the caller to free. */
char *workspace_suggest_name(const cJSON *arguments);

/* Not destroyed, no sandbox, and not hidden. */
bool workspace_is_kept(const struct workspace *workspace);

/* By id, destroyed or not. Takes no reference. */
struct workspace *workspace_by_id(const char *id);

/* The same, for the one whose id has the first JOB_PREFIX_LEN characters of `text`. */
struct workspace *workspace_by_prefix(const char *text);

/* By id or name, among those not destroyed. Takes no reference. */
struct workspace *workspace_find(const char *id_or_name);

enum workspace_default {
    WORKSPACE_MUST_EXIST,
    WORKSPACE_MAKE_DEFAULT, /* if none is named and none exists */
};

/* The sandbox that has this name, or in which tools of this group run; or NULL. */
const struct named_sandbox *workspace_named_sandbox(const char *name, const char *group);

/* The workspace that a caller means by `id_or_name`, which may be NULL. */
int workspace_resolve(const struct principal *principal, const char *id_or_name,
                      enum workspace_default fallback, struct workspace **workspace,
                      struct error *err);

/* The same, for a call's workspace_id. */
int workspace_of_call(const struct call *call, enum workspace_default fallback,
                      struct workspace **workspace, struct error *err);
