/*
 * Nested Docker's state. Init holds the socket and starts dockerd when a client first connects, or
 * at boot if there are containers. While it cannot run, clients are told why.
 */
#pragma once

#include "lib/base/error.h"

void docker_listen(void);

/* Starts dockerd if it has containers, and otherwise checks in the background that it could. */
void docker_boot(void);

/* Stops it for good. Call it again until it returns true. */
bool docker_wind_down(int64_t grace_ms);

/* Sends the state if it is news, as control_send does. To a new agent, it is. */
int docker_report(int socket);
void docker_report_again(void);
