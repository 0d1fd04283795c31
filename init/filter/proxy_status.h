/* What the owner's proxy answers to CONNECT. */
#pragma once

#include "lib/io/stream.h"

/* Reads the head of a response, and returns its status or -EPROTO. */
int proxy_status_read(struct stream *proxy);
