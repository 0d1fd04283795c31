/*
 * One connection to one server, as the controller sees it; the gateway's process holds the real
 * one. It is shared by any number of calls. Once it has ended and closed, it can be started again.
 */
#pragma once

#include "controller/features/gateway/child.h"
#include "lib/mcp/mcp.h"

#define LEGACY_RESOURCE_NOT_FOUND (-32002)
#define SESSION_EREFUSED EBADE

struct session {
    /* Optional: told of each notification that belongs to no call. Must not wait. */
    void (*listener)(struct session *session, const char *method, struct slice params);

    bool ready;
    int ended; /* 0, or the errno that goes with `why` */
    struct error why;
    int64_t ended_at;
    bool has_resources; /* once it is ready */

    struct lease lease;
    struct stream *stream;
    pid_t server_pid; /* of a program on the host, until the process has seen it end */
    struct waitq changed;
    unsigned users; /* its own fiber, and its calls */
};

/* For one that has no users. Returns at once. `config` may be NULL. */
void session_start(struct session *session, struct registration *registration, const cJSON *config);

/* Fails its calls with these words and begins to close it. Does not wait. */
void session_end(struct session *session, int code, const char *why);

/* Waits until a session that has ended has no user, process or container left. */
void session_wait_closed(struct session *session);

/* The sessions, and the lists that are being fetched from them. */
extern struct fiber_group gateway_fibers;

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
