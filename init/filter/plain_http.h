/* Passes HTTP without TLS, and judges the host of each request. */
#pragma once

#include "init/filter/connection.h"

/*
 * Goes on from `request`, the first, until the client ends. With `asks_proxy`, the client takes
 * the filter for connection->proxy, and each request says where it goes.
 */
int plain_http_pass(struct connection *connection, struct plain_request *request, bool asks_proxy,
                    struct error *err);
