/*
 * One connection to one server, as the controller sees it; the gateway's process holds the real
 * one. It is shared by any number of calls, and lives once: when it has ended, whoever still wants
 * the server starts another.
 */
#pragma once

#include "controller/features/gateway/child.h"
#include "lib/mcp/mcp.h"

#define LEGACY_RESOURCE_NOT_FOUND (-32002)
#define SESSION_EREFUSED EBADE

/* Told of each notification that belongs to no call. Must not wait. */
typedef void session_listener(const char *method, struct slice params, void *context);

struct session {
    bool ready, closed;
    int ended; /* 0, or the errno that goes with `why` */
    struct error why;
    int64_t ended_at;
    bool has_resources; /* once it is ready */

    struct lease lease;
    session_listener *listener;
    void *context;
    struct stream *stream;
    pid_t server_pid; /* of a program on the host, until the process has seen it end */
    struct waitq changed;
    unsigned references;
};

/* Returns at once, with a reference. `config` and `listener` may be NULL. */
struct session *session_start(struct registration *registration, const cJSON *config,
                              session_listener *listener, void *context);

/* Fails its calls with these words and begins to close it. Does not wait. It may be NULL. */
void session_end(struct session *session, int code, const char *why);

/* Waits until a session that has ended has no process or container left. */
void session_wait_closed(struct session *session);

/* The sessions, and the lists that are being fetched from them. */
extern struct fiber_group gateway_fibers;

void session_unref(struct session *session);
DEFINE_AUTO(struct session *, session_unref)
#define AUTO_SESSION AUTO(session_unref)

struct session_call {
    const char *method;
    struct slice params;
    struct slice schema;        /* a tool's, whose arguments may have to be repeated in headers */
    struct mcp_request *client; /* who gets its progress, log, questions and reply; may be NULL */

    /* For a list, of which every page is then read: see upstream_list. */
    void (*take_entry)(struct slice entry, void *context);
    void *context;
};

/*
 * Waits for the session to be ready, and answers the client as a method's handler does: a server's
 * error becomes the request's, and fails with -SESSION_EREFUSED. A call that is given up is
 * cancelled at the server. -EACCES asks for authorization, and -ESTALE says that the call has
 * certainly not run, and is worth making once more.
 */
int session_call(struct session *session, const struct session_call *call, struct error *err);
