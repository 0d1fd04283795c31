/*
 * Docker's name server is on the container's loopback, which the workstation cannot reach. A child
 * with no privilege and no files passes queries on to it, unread, from FENCE_GATEWAY.
 */
#pragma once

#include "lib/base/error.h"

/* In a child: gives up all privilege, and all files but those in `root`. */
bool dns_confine(const char *root, uid_t user);

/* Does nothing under an allow-list, or unless `resolver_file` names a server on loopback. */
int dns_start_relay(const char *resolver_file, struct error *err);

/* Takes each child that has ended. A relay that was killed is started again. */
void dns_note_end(pid_t ended, int status);
