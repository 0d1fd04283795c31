/* The workstation's end of an exposed port. It connects to this machine's own listeners only. */
#pragma once

#include "lib/mcp/mcp.h"

/* berth/dial {port, waitMs}: takes the stream over, and joins it to whatever listens on the port.
 */
int dial_handle(struct mcp_request *request, struct error *err);

/* berth/listening {port}: answers {listening}, without making a connection. */
int dial_handle_listening(struct mcp_request *request, struct error *err);
