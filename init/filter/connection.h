/* One TCP connection from inside, and its other half. What the ways of passing it share. */
#pragma once

#include "init/filter/pump.h"
#include "init/filter/request.h"
#include "init/filter/rules.h"

struct connection {
    struct socket_end client, server;
    struct place place; /* where it goes */
    struct place named; /* the latest that its handshake or a request named, or else the same */

    enum access needs; /* of both; ACCESS_NONE until it has been judged */
    bool is_tls, is_carried;
    bool is_direct;      /* it dialled the filter itself, as the agent does, and is never carried */
    bool expects_status; /* it has sent a request, and got no byte yet */
    bool has_replies;    /* they have been started */
    struct owner_proxy proxy;

    char to_allow[PLACE_TEXT_SIZE]; /* after a refusal: what the owner could allow, if anything */
    struct fiber *fiber;
    struct fiber_group replies;
    LIST_ENTRY(connection) entry;
};

/*
 * Each of these that fails leaves a sentence for a command's result, or none. A refusal is -EACCES.
 * The first makes `place` the one that is named, and checks it.
 */
int connection_judge(struct connection *connection, const struct place *place, enum access needs,
                     struct error *err);

/* Whether today's rules would still pass it as it is. */
bool connection_is_allowed(const struct connection *connection);

/* Connects to the place that is named, unless it is connected already. */
int connection_dial(struct connection *connection, struct error *err);

/* From now on, what the server sends goes to the client. It may be repeated. */
void connection_start_replies(struct connection *connection);

/* Sends `first` to the server, and then all that either says, unread. */
int connection_pass_all(struct connection *connection, struct slice first);

/* Whether the rules say which proxy it goes through, whichever the client has addressed. */
bool connection_chooses_proxy(const struct connection *connection);
