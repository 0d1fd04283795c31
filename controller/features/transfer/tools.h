/* The tools that move files between a workstation and the owner's folders. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool file_export_tool, file_import_tool;
