/*
 * The workspaces that this controller knows, in memory, and how a request finds one.
 *
 * Whoever works with a workspace holds a reference, which keeps it allocated and keeps it from
 * counting as idle. Its record may change during any wait, so copy what must stay the same.
 */
#pragma once

#include "controller/auth/principal.h"
#include "controller/backend/backend.h"
#include "controller/features/git/activity.h"
#include "controller/workspace/link.h"
#include "lib/mcp/tool.h"

#define DEFAULT_WORKSPACE "default"
#define SCRATCH_WORKSPACE "scratch"
#define TRIAL_WORKSPACE                                                                            \
    "doctor+trial" /* `berth doctor` makes it, under a name that none can take */

#define OUT_OF_MEMORY_NOTICE                                                                       \
    "The workstation ran out of memory, and the kernel ended all of it, with every job."

struct wake;

struct workspace {
    struct record record;
    const struct backend *backend;
    struct link link;
    struct git_activity git;

    struct fiber_lock lifecycle; /* held while its runtime is being changed */
    struct wake *waking;         /* the start that callers are waiting for */
    bool untried;                /* new: if its first start fails, it is forgotten */
    bool begun;                  /* the back end has been asked to make or start it */
    bool ran_out_of_memory;      /* that is why its runtime is not running */
    char *notice;                /* for the next reply: that it had to be started */

    unsigned users;
    int64_t last_used;
    bool listed;
    TAILQ_ENTRY(workspace) entry;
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
DEFINE_AUTO(struct workspace *, workspace_unref)
#define AUTO_WORKSPACE AUTO(workspace_unref)

/* A record with a new id and the owner's defaults. */
struct record workspace_default_record(const char *name);

/* Takes the record and lists it, untried. Nothing is stored or made until it is woken. */
struct workspace *workspace_add(struct record *record);
void workspace_unlist(struct workspace *workspace);

int workspace_check_name(const char *name, struct error *err);
int workspace_check_name_is_free(const char *name, struct error *err);
bool workspace_is_uuid(const char *text);

/* Such as "shop-main", for the caller to free. `branch` may be NULL. */
char *workspace_name_for_repository(const char *url, const char *branch);

bool workspace_answers_to(const struct workspace *workspace, const char *id_or_name);

/* Not destroyed, and neither a sandbox nor the trial. */
bool workspace_is_kept(const struct workspace *workspace);
bool workspace_is_visible_to(const struct workspace *workspace, const struct principal *caller);

/* By id or name, among those not destroyed. Takes no reference. */
struct workspace *workspace_find(const char *id_or_name);

enum workspace_default {
    WORKSPACE_MUST_EXIST,
    WORKSPACE_MAKE_DEFAULT, /* if none is named and none exists */
};

/* The workspace that a caller means by `id_or_name`, which may be NULL. */
int workspace_resolve(const struct principal *caller, const char *id_or_name,
                      enum workspace_default fallback, struct workspace **workspace,
                      struct error *err);

/* The same, for a call's workspace_id. */
int workspace_of_call(const struct call *call, enum workspace_default fallback,
                      struct workspace **workspace, struct error *err);
