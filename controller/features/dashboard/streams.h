/*
 * A terminal or a job's log, for the page: berth/open over plain HTTP. The frames of
 * lib/protocol/attach.h come in the body of one long answer, and go in short requests.
 */
#pragma once

#include "controller/features/dashboard/login.h"

/* The body has the parameters of berth/open. The answer's Berth-Stream header names the stream. */
void streams_open(struct http_incoming *request, const struct login *login);

/* Writes the body to the stream that the same header names. */
void streams_send(struct http_incoming *request, const struct login *login);

/* Ends those of a login, or with NULL all. */
void streams_end(const struct login *login);
