/* For http.c: a socket in libmicrohttpd's hands, which runs on our event loop while it has any. */
#pragma once

#include "lib/base/slice.h"
#include "lib/io/fiber.h"

#include <microhttpd.h>

struct http_connection {
    struct MHD_Connection *mhd; /* NULL once it has closed */
    int fd;
    bool paused, hung_up, dropped, stranger;
    struct waitq changed;
    struct event *watch, *stranger_timer;
    TAILQ_ENTRY(http_connection) among_strangers;
};

/* The same for every connection. */
struct http_callbacks {
    void *(*began)(void *unused, const char *target, struct MHD_Connection *mhd);
    MHD_AccessHandlerCallback progressed;
    MHD_RequestCompletedCallback ended;
};

/* Takes `fd`. `connection` is zeroed, and is left dropped by a failure. Close it in any case. */
void http_connection_open(struct http_connection *connection, int fd, bool stranger,
                          const struct http_callbacks *callbacks);
void http_connection_close(struct http_connection *connection);

struct http_connection *http_connection_of(struct MHD_Connection *mhd);

/* Only a callback may pause it. */
void http_connection_pause(struct http_connection *connection);
void http_connection_resume(struct http_connection *connection);

/* Makes its waits fail, so that its fiber closes it. */
void http_connection_drop(struct http_connection *connection);

/* Waits for `changed`, at most `ms` unless that is negative. */
int http_connection_wait(struct http_connection *connection, int64_t ms);

/* A stranger is dropped after a few seconds, or when there are too many newer ones. */
void http_connection_set_stranger(struct http_connection *connection, bool stranger);

/* For a paused one: sends these last bytes, and discards what comes so that they get read. */
void http_connection_refuse(struct http_connection *connection, struct slice answer);
