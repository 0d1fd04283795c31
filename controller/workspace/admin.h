/* What only the owner may do with workspaces. `berth workspace` calls these. */
#pragma once

#include "lib/mcp/tool.h"

extern const struct tool admin_list_tool, admin_recreate_tool, admin_upgrade_tool,
    admin_restore_tool, admin_prune_tool, admin_attach_tool, admin_import_tool;
