/* The git broker: clone, fetch and push with a token that stays on the host. */
#pragma once

#include "controller/features/git/url.h"
#include "controller/workspace/workspace.h"

#define GIT_WARNING_MAX 1024

extern struct git_settings {
    char *hosts, *token_host, *repos, *branches;
    int64_t max_push;
    bool enable_push;
} git_settings;

/* A workspace's repository, and what the broker is doing for it. */
struct repository {
    char *url, *branch;        /* as recorded; NULL if it has none */
    struct fiber_lock mirrors; /* held while one of its mirrors changes, and during a push */
    unsigned just_fetched;     /* while not 0, a fetch from inside need not ask the remote again */
    struct budget serving;     /* turns for fetches from inside */
    int64_t next_turn;         /* when the next of them may begin */
    char warning[GIT_WARNING_MAX]; /* from its clone */
};

struct repository *repository_of(const struct workspace *workspace);

/* On disk and then in memory, with the workspace's lock held. */
int repository_record(struct workspace *workspace, const char *url, const char *branch,
                      struct error *err);

/* Sets a tool's result to that of a command. */
void git_reply(struct call *call, int64_t exit_code, struct slice output, struct slice errors,
               int64_t started_at);

/* Gives a job's result. So does a push that the remote rejects, with a note. */
int push_branch(struct call *call, struct workspace *workspace, const struct git_url *url,
                struct error *err);

/*
 * berth/git/remote {url}, from an agent. The answer is {brokered: false} for anything but the
 * recorded repository and its submodules. Otherwise the stream is taken over: it waits for a line,
 * which says that git means to fetch, and then carries the protocol of git-upload-pack.
 */
int git_serve_remote(struct mcp_request *request, struct error *err);

extern const struct tool git_fetch_tool, git_push_tool, admin_set_remote_tool;
extern const struct cli_verb set_remote_verb;
