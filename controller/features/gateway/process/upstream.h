/*
 * The gateway as an MCP client: one connection to one server, legacy or modern, shared by any
 * number of calls. It lives once, for a session of the controller's (../session.h).
 */
#pragma once

#include "controller/features/gateway/wire.h"
#include "lib/mcp/mcp.h"

#define UPSTREAM_VERSION_MAX 32

/* The caller fills in the first part, and releases it afterwards. */
struct upstream_call {
    const char *method;
    struct slice params;
    struct slice headers;       /* for HTTP: the arguments that are mirrored there */
    struct mcp_request *client; /* who gets its progress, log and questions; may be NULL */

    struct buf reply;
    struct slice result, error; /* within the reply: one of the two */

    int64_t id;
    int outcome; /* positive while it is open */
    struct error *err;
    struct fiber *carrier; /* the transport's, if the call has one to itself */
    struct waitq settled;
    LIST_ENTRY(upstream_call) entry;
};

void upstream_call_release(struct upstream_call *call);
#define AUTO_UPSTREAM_CALL CLEANUP(upstream_call_release)

struct upstream {
    char lease[MCP_NAME_MAX], name[MCP_NAME_MAX];
    struct outbox *controller; /* for "pid", "ready", "notice" and "ended" */

    bool ready;
    unsigned handshakes;
    struct waitq changed;
    int ended; /* 0, or the errno that goes with `why` */
    struct error why;

    bool modern;
    char version[UPSTREAM_VERSION_MAX]; /* empty until one is agreed or is being tried */
    struct buf capabilities;

    /* For the transport and the modules that make up the upstream. */
    const struct transport *transport;
    void *connection;
    cJSON *secrets_used, *tokens_used;
    cJSON *watched; /* the resources whose updates are wanted */
    struct fiber_group listening;
    unsigned open_questions;
    int64_t last_id;
    size_t call_count;
    LIST_HEAD(, upstream_call) calls; /* newest first */
    struct fiber *life;
    unsigned references;
    LIST_ENTRY(upstream) entry;
};

/* Both give a reference. `request` is {lease, name, transport}. One that has ended is not found. */
struct upstream *upstream_new(struct slice request, struct outbox *controller);
struct upstream *upstream_find(struct slice lease);

/* Connects, and returns once it has ended or the fiber is cancelled, and no process is left. */
void upstream_run(struct upstream *upstream);

/* Fails its calls with these words and begins to close it. Does not wait. */
void upstream_end(struct upstream *upstream, int code, const char *why);

void upstream_unref(struct upstream *upstream);

/*
 * Succeeds if the server replied, even with an error. A call that is given up is cancelled at the
 * server. -EACCES asks for authorization, and -ESTALE says that the call has certainly not run.
 * So does -EIDRM, which is for an upstream that had ended.
 */
int upstream_call(struct upstream *upstream, struct upstream_call *call, struct error *err);

/* The same, but an error in the reply fails too, with -EREMOTE. */
int upstream_ask(struct upstream *upstream, struct upstream_call *call, struct error *err);

/* Whether arguments are repeated in headers: see mirror.h. */
bool upstream_mirrors(const struct upstream *upstream);

/* A capability's value, or SLICE_NONE. */
struct slice upstream_capability(const struct upstream *upstream, const char *name);

/* Asks for a resource's updates, or stops asking, in the way of the server's protocol version. */
int upstream_watch(struct upstream *upstream, const char *uri, bool wanted, struct error *err);

/* Passes on a client's response, if it is to a question that this server asked. */
void upstream_pass_answer(struct upstream *upstream, struct slice response);
