/* image_list. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool image_list_tool;
