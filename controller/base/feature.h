/*
 * Features. Each is one constant descriptor in a folder of its own, and one line of
 * controller/features.c. The core reaches a feature only through its descriptor, and works with
 * none. Every member but the name is optional, and every list ends with NULL or a zeroed entry.
 */
#pragma once

#include "lib/cli/cli.h"
#include "lib/mcp/rpc.h"
#include "lib/mcp/tool.h"

struct folders;
struct principal;
struct record;
struct route;
struct setting;
struct workspace;

/* A sandbox that is made on first use, and is called by its name like a workspace. */
struct named_sandbox {
    const char *name;
    const char *group; /* the tools that run there unless they are told otherwise */
    int (*find)(const struct principal *principal, bool may_make, struct workspace **workspace,
                struct error *err);
};

/* A sandbox that is worth starting ahead of need. */
struct spare_kind {
    const char *name;
    const char *group;               /* of the tools that ask for one */
    struct record (*describe)(void); /* as it is asked for by default; it may wait */
    const char *language;            /* whose interpreter is to be ready in it, or NULL */
};

/* Where a description of a workspace goes. */
enum view {
    VIEW_RECORD,   /* its entry in a list, which a status has too */
    VIEW_USAGE,    /* its row in `berth status` */
    VIEW_STATUS,   /* workspace_status */
    VIEW_CREATION, /* what workspace_create says besides */
};

struct feature {
    const char *name;

    const struct tool *const *tools;
    const struct cli_verb *const *verbs, *const *workspace_verbs;
    const struct setting *settings;
    const struct route *routes; /* see serve/route.h */
    const struct named_sandbox *sandbox;
    const struct spare_kind *spare_kind;
    const struct mcp_method *owner_methods;   /* for its verbs, where a tool would be audited */
    const struct mcp_method *outward_methods; /* for a workstation; the context is its workspace */

    /* The first N of these make version N of its tables in berth.db. A released one never changes.
     */
    const char *const *migrations;

    /* Its own state in each workspace, zeroed at first: see workspace_part. */
    size_t part_size;
    void (*free_part)(void *part);

    /*
     * With the controller: once the workspaces are loaded and before any request; once no request
     * can arrive, while the workspaces are still there; and last. The two may follow a failed
     * start.
     */
    int (*start)(struct error *err);
    void (*stopping)(void);
    void (*stop)(void);

    /* Adds to what `berth doctor` finds (base/findings.h). */
    void (*check)(cJSON *findings);

    /*
     * Its arguments to workspace_create, and their options on the command line. `plan` checks them,
     * against the workspace of that name if there is one, and may add to them for `created`.
     */
    const struct param *create_params;
    const struct cli_option *create_options;
    char *(*suggest_name)(const cJSON *arguments);
    int (*plan)(cJSON *arguments, const struct workspace *existing,
                const struct principal *principal, struct error *err);

    /* Returns 1 if it has done the work of `berth workspace create` itself, by calling `tool`. */
    int (*create_from_cli)(const struct cli *cli, const char *tool, const cJSON *arguments,
                           struct error *err);
    const struct folders *folders; /* see controller/client/folders.h */

    /* For workspace_add_or_take: a reference, or NULL. It must not wait. */
    struct workspace *(*take_spare)(const struct record *wanted, const struct spare_kind *kind);

    /*
     * A workspace's life, with its lock held. `created` comes before its record is stored, so what
     * it stores may outlive a kill with no workspace, as may what `pruned` was to delete.
     * `starting` and `started` come around each wake that finds no agent connected, and not around
     * a recreation; if the first fails, the workspace is forgotten. `stopped` follows each attempt
     * to stop it.
     */
    int (*created)(struct workspace *workspace, const cJSON *arguments, struct error *err);
    int (*starting)(struct workspace *workspace, const struct rpc_progress *progress,
                    struct error *err);
    int (*started)(struct workspace *workspace, const struct rpc_progress *progress,
                   struct error *err);
    void (*will_stop)(const struct record *record); /* any runtime that was connected */
    void (*stopped)(struct workspace *workspace);
    int (*destroyed)(struct workspace *workspace, struct error *err);
    void (*pruned)(struct workspace *workspace);

    /*
     * Appends what the owner has opened in a runtime's fence (backend/fence_target.h). The second
     * follows a change of the addresses of the engine's host.
     */
    int (*allowed)(const struct record *record, cJSON *targets, struct error *err);
    void (*host_changed)(void);

    /*
     * Appends each NAME:PORT or *.NAME:PORT whose TLS connections are to come to the controller
     * (lib/protocol/carry.h). After a change of those, FEATURES_ASK(apply_fence, ...) puts it in
     * force for one workspace, or for all with NULL. That waits, and needs no lock.
     */
    int (*carried)(const struct record *record, cJSON *hosts, struct error *err);
    int (*apply_fence)(struct workspace *workspace, struct error *err);

    /* Adds to the params of berth/hello. `record` may be ahead of the workspace's own. */
    int (*hello)(struct workspace *workspace, const struct record *record, cJSON *params,
                 struct error *err);

    /*
     * For a fork or an archive, which gets nothing that these do not pass on: a restriction must be
     * passed on, and a grant should not. The second follows `created`, and may add sentences to the
     * array `notes`. Unless it `is_fork`, the traits come from an archive, and are hostile.
     */
    void (*describe_for_copy)(const struct workspace *source, cJSON *traits);
    int (*copied)(struct workspace *copy, const cJSON *traits, bool is_fork, cJSON *notes,
                  struct error *err);

    /* Runs in a fiber for as long as the workspace's agent is connected. */
    void (*watch)(void *workspace);

    /* It must not wait, unless the view is a status. */
    void (*describe)(const struct workspace *workspace, enum view view, cJSON *object);

    /* Around a call that goes to an agent: its _meta, and the agent's whole result. */
    void (*calling)(struct workspace *workspace, cJSON *meta);
    void (*called)(struct workspace *workspace, struct mcp_request *request, struct slice result);

    /* The owner has revoked a client (auth/grant.h). It must not wait. */
    void (*revoked)(const char *grant);

    /* Appends parameters to the WWW-Authenticate header with which `path`, /mcp, asks for a token.
     */
    void (*challenge)(const char *path, struct buf *parameters);

    /* Before any call, and any listing of tools. It must not wait. */
    void (*requested)(const struct principal *principal);

    /* After any call. `tool` is from a table of ours, and may be kept. */
    void (*call_ended)(const char *tool, bool failed, int64_t began_us);
};

#define FEATURES_MAX 24
extern const struct feature *const features[];

#define FOR_EACH_FEATURE(each)                                                                     \
    for (const struct feature *const *rest_ = features, *(each); ((each) = *rest_); rest_++)

/* Calls a hook of each feature that has it. The second stops at a failure, and has its value. */
#define FEATURES_TELL(hook, ...)                                                                   \
    do {                                                                                           \
        FOR_EACH_FEATURE(each_)                                                                    \
            if (each_->hook)                                                                       \
                each_->hook(__VA_ARGS__);                                                          \
    } while (0)
#define FEATURES_ASK(hook, ...)                                                                    \
    ({                                                                                             \
        int result_ = 0;                                                                           \
        FOR_EACH_FEATURE(each_)                                                                    \
            if (result_ == 0 && each_->hook)                                                       \
                result_ = each_->hook(__VA_ARGS__);                                                \
        result_;                                                                                   \
    })

#define TOOLS(...) ((const struct tool *const[]){__VA_ARGS__, NULL})
#define METHODS(...) ((const struct mcp_method[]){__VA_ARGS__, {0}})
#define MIGRATIONS(...) ((const char *const[]){__VA_ARGS__, NULL})

/*
 * Appends the list `more`, which may be NULL, to the array `list`. An entry begins with a pointer,
 * which is NULL in the one that ends a list.
 */
#define ENTRIES_APPEND(list, more)                                                                 \
    entries_append(list, ARRAY_SIZE(list), true ? (more) : (list), sizeof(__typeof__((list)[0])))
void entries_append(void *list, size_t room, const void *more, size_t entry_size);
