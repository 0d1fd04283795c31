/*
 * The channel to one workstation's agent. Everything that arrives on it is hostile input.
 * Only workspace/lifecycle opens and closes links; everyone else gets there by workspace_wake.
 */
#pragma once

#include "controller/backend/backend.h"
#include "lib/channel/channel.h"
#include "lib/mcp/rpc.h"

/* A job's id begins with this many characters of its workspace's. */
#define JOB_PREFIX_LEN 8

struct workspace;

struct link {
    bool up;
    int64_t generation;     /* of the runtime at the other end */
    int protocol;           /* the agent's, which may be older than the controller's */
    struct runtime runtime; /* once the back end has been asked: see boundary_in_force */
    struct stream *transport;
    struct channel *channel;
    struct stream *spare; /* an idle conversation, so that a call need not open and close one */
    struct fiber_group runner, watchers;
};

/* Connects to the runtime that `record` describes, and exchanges versions and settings. */
int link_open(struct workspace *workspace, const struct record *record, struct error *err);
void link_close(struct workspace *workspace);

/* Adds what an agent is told of its name to `params`, which has the object `settings`. */
void link_describe_name(const struct record *record, cJSON *params);

/* Fails, naming `what`, unless the agent speaks that version of the protocol or a later one. */
int link_require(const struct workspace *workspace, int since, const char *what, struct error *err);

/* As rpc_call_text and its kin. A failure other than the agent's own refusal is put in words. */
int link_call_text(struct workspace *workspace, const char *method, struct slice params,
                   const struct rpc_progress *progress, struct buf *result, struct error *err);
int link_call(struct workspace *workspace, const char *method, const cJSON *params, cJSON **result,
              struct error *err);
int link_call_tool(struct workspace *workspace, const char *tool, const cJSON *arguments,
                   const struct rpc_progress *progress, cJSON **result, struct error *err);

/*
 * Calls a method that takes its stream over, and hands out the stream. Only this one has a time
 * limit of its own. `result` may be NULL.
 */
int link_open_stream(struct workspace *workspace, const char *method, const cJSON *params,
                     struct stream **stream, cJSON **result, struct error *err);
