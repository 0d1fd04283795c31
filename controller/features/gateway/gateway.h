/* The gateway: other MCP servers, for assistants and workstations, without their credentials. */
#pragma once

#include "controller/base/feature.h"

extern struct gateway_settings {
    char *static_mcp, *secret_store;
    bool prefix_names;
} gateway_settings;

extern const struct feature gateway_feature;
