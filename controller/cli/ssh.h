/* SSH into a workstation: OpenSSH at both ends, and the channel between them. No port is opened. */
#pragma once

#include "controller/cli/connect_clients.h"

/* Appends the entries for ssh_config. `connection` has the command that runs this program. */
int ssh_write_config(struct buf *out, const struct connection *connection, struct error *err);
