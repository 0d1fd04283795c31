/* Reads every page of one of a server's lists, and makes its tools fit to be listed. */
#pragma once

#include "controller/features/gateway/listing.h"
#include "controller/features/gateway/process/upstream.h"

/* Sends each as an "entry", {omitted, unusable, definition}. Returns 1 if the server has more. */
int pages_send(struct upstream *upstream, enum listing_kind kind, struct stream *controller,
               struct error *err);
