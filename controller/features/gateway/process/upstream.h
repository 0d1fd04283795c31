/*
 * The gateway as an MCP client: one connection to one server, legacy or modern, shared by any
 * number of calls. It lives once, for a session of the controller's (../session.h).
 */
#pragma once

#include "controller/features/gateway/wire.h"
#include "lib/mcp/mcp.h"

#define UPSTREAM_VERSION_MAX 32

/* The caller fills in the first part, and frees the reply afterwards. */
struct upstream_call {
    const char *method;
    struct slice params;
    struct slice schema;        /* a tool's, whose arguments may have to be repeated in headers */
    struct mcp_request *client; /* who gets its progress, log and questions; may be NULL */

    struct buf reply;
    struct slice result, error; /* within the reply: one of the two */

    int64_t id;
    int outcome; /* positive while it is open */
    struct error *err;
    struct fiber *carrier; /* the transport's, if the call has one to itself and is open */
    struct waitq settled;
    LIST_ENTRY(upstream_call) entry;
};

static inline void upstream_call_release(struct upstream_call *call)
{
    buf_free(&call->reply);
}
#define AUTO_UPSTREAM_CALL CLEANUP(upstream_call_release)

struct upstream {
    char lease[MCP_NAME_MAX], name[MCP_NAME_MAX];
    struct outbox *controller; /* for "pid", "ready", "notice" and "ended" */
    bool ready; /* a transport clears it for another handshake, for which new calls wait */
    bool ended;
    unsigned handshakes;
    struct waitq changed;

    bool modern;
    char version[UPSTREAM_VERSION_MAX]; /* empty until one is agreed or is being tried */
    struct buf capabilities;

    const struct transport *transport;
    void *connection;
    cJSON *hidden;  /* the credentials that it has been given, each with its spelling in JSON */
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

/*
 * Connects to {lease, name, remote}. Returns once the upstream has ended or the fiber is cancelled,
 * and no process is left.
 */
void upstream_run(struct slice request, struct outbox *controller);

/* Gives a reference. One that has ended is not found. */
struct upstream *upstream_find(struct slice lease);
void upstream_unref(struct upstream *upstream);
DEFINE_AUTO(struct upstream *, upstream_unref)

/*
 * -EREMOTE if the server replied with an error. A call that is given up is cancelled at the server.
 * -EACCES asks for authorization, and -ESTALE says that the call has certainly not run.
 * So does -EIDRM, which is for an upstream that had ended.
 */
int upstream_call(struct upstream *upstream, struct upstream_call *call, struct error *err);

/* As upstream_call, for a client. What the server's version does in another way gets no reply. */
int upstream_relay(struct upstream *upstream, struct upstream_call *call, struct error *err);

/*
 * Reads every page of a list, and makes its tools fit to be listed. Sends each item as an "entry",
 * {omitted, unusable, definition}, and then {cut} if the server has more.
 */
int upstream_list(struct upstream *upstream, const char *method, struct stream *controller,
                  struct error *err);
