/*
 * The gateway as an MCP client: one connection to one server, of either era, shared by any number
 * of calls. It lives once. When it has ended, whoever still wants the server starts another.
 */
#pragma once

#include "controller/features/gateway/registry.h"
#include "lib/mcp/mcp.h"

#define UPSTREAM_MESSAGE_MAX (16 * MIB)
#define UPSTREAM_MESSAGE_SMALL (128 * KIB) /* only larger ones count against a budget */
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
    int outcome;  /* positive while it is open */
    bool not_run; /* the server has turned it away unread */
    struct error *err;
    struct fiber *carrier; /* the transport's, if the call has one to itself */
    struct waitq settled;
    LIST_ENTRY(upstream_call) entry;
};

void upstream_call_release(struct upstream_call *call);
#define AUTO_UPSTREAM_CALL CLEANUP(upstream_call_release)

/* Told of each notification that belongs to no call. Must not wait. */
typedef void upstream_listener(const char *method, struct slice params, void *context);

struct upstream {
    struct registration *registration;
    cJSON *config;
    upstream_listener *listener;
    void *context;

    bool ready, closed;
    int ended; /* 0, or the errno that goes with `why` */
    struct error why;
    int64_t ended_at;

    bool modern;
    char version[UPSTREAM_VERSION_MAX]; /* empty until one is agreed or is being tried */
    struct buf capabilities;

    /* For the transport and the modules that make up the upstream. */
    const struct transport *transport;
    void *connection;
    cJSON *secrets_used, *tokens_used;
    cJSON *watched; /* the resources whose updates are wanted */
    struct fiber_group listening;
    char nonce[17];
    unsigned open_questions;
    int64_t last_id;
    size_t call_count;
    LIST_HEAD(, upstream_call) calls; /* newest first */
    struct waitq changed;
    struct fiber *life;
    unsigned references;
};

/* Returns at once, with a reference. `config` and `listener` may be NULL. */
struct upstream *upstream_start(struct registration *registration, const cJSON *config,
                                upstream_listener *listener, void *context);
int upstream_wait_ready(struct upstream *upstream, struct error *err);

/* Fails its calls with these words and begins to close it. Does not wait. */
void upstream_end(struct upstream *upstream, int code, const char *format, ...) PRINTF(3);

/* Waits until an upstream that has ended has no process left. */
void upstream_wait_closed(struct upstream *upstream);

/* Ends them all, and waits. */
void upstreams_stop(void);

struct upstream *upstream_ref(struct upstream *upstream);
void upstream_unref(struct upstream *upstream);
DEFINE_AUTO(struct upstream *, upstream_unref)
#define AUTO_UPSTREAM AUTO(upstream_unref)

/*
 * Succeeds if the server replied, even with an error. A call that is given up is cancelled at the
 * server. -EACCES asks for authorization, and -ESTALE says that the call has certainly not run.
 */
int upstream_call(struct upstream *upstream, struct upstream_call *call, struct error *err);

/* The same, but an error in the reply fails too, with -EREMOTE. */
int upstream_ask(struct upstream *upstream, struct upstream_call *call, struct error *err);

/* A capability's value, or SLICE_NONE. */
struct slice upstream_capability(const struct upstream *upstream, const char *name);

/* Asks for a resource's updates, or stops asking, in whichever way the server's era has. */
int upstream_watch(struct upstream *upstream, const char *uri, bool wanted, struct error *err);

/* Passes on a client's response, if it is to a question that this server asked. */
void upstream_pass_answer(struct upstream *upstream, struct slice response);
