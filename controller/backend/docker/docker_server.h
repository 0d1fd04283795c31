/* An MCP server that the gateway runs from an image, as a container on the host's engine. */
#pragma once

#include "controller/backend/backend.h"

int docker_server_start(const struct image_server *server, struct stream **stream,
                        struct error *err);
