/* An MCP server that the gateway runs from an image, as a pod. */
#pragma once

#include "controller/backend/backend.h"

int kubernetes_server_start(const struct image_server *server, struct stream **stream,
                            struct error *err);
