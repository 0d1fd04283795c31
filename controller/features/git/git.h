/* The git broker: clone, fetch and push with a token that stays on the host. */
#pragma once

#include "controller/features/git/url.h"
#include "controller/workspace/workspace.h"

#define GIT_WARNING_MAX 1024

/* The version of the agent that has plain pushes, Git LFS and other repositories. */
#define GIT_PLAIN_SINCE 3

extern struct git_settings {
    char *hosts, *token_host, *repos, *branches, *tags, *force, *push_options;
    int64_t max_push;
    bool enable_push;
} git_settings;

/* A workspace's repository, and what the broker is doing for it. */
struct repository {
    char *url, *branch;        /* as recorded; NULL if it has none */
    struct fiber_lock mirrors; /* held while one of its mirrors changes, and during a push */
    unsigned just_fetched;     /* while not 0, a fetch from inside need not ask the remote again */
    struct budget serving;     /* turns for fetches and pushes from inside */
    int64_t next_turn;         /* when the next of them may begin */
    char warning[GIT_WARNING_MAX]; /* from its clone */
    cJSON *submodules;             /* those that have been found in the remote's history */

    struct budget lfs_transfers;
    struct git_url lfs_source; /* downloads from it are in the audit trail until the time below */
    int64_t lfs_recorded_until;
};

struct repository *repository_of(const struct workspace *workspace);

/* On disk and then in memory, with the workspace's lock held. */
int repository_record(struct workspace *workspace, const char *url, const char *branch,
                      struct error *err);

/* Sets a tool's result to that of a command. */
void git_reply(struct call *call, int64_t exit_code, struct slice output, struct slice errors,
               int64_t started_at);

extern const struct tool git_fetch_tool, git_push_tool, admin_set_remote_tool;
extern const struct cli_verb set_remote_verb;
