/* The agent's side of lib/protocol/placeholders.h. It never sees a secret's value. */
#pragma once

#include "lib/json/json.h"
#include "lib/mcp/mcp.h"

/* Takes the member of berth/hello, which may be NULL. */
void placeholders_take(const cJSON *told);
int placeholders_handle(struct mcp_request *request, struct error *err);

/*
 * For what starts by itself at boot: waits until the controller that made this workstation has said
 * hello, but not for long, since none may be running.
 */
void placeholders_await(void);
