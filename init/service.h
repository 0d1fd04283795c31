/*
 * User services, as far as init knows them: a command to keep running by a policy. Definitions,
 * order and readiness are the agent's. Init holds each log pipe, so a service outlives the agent.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/protocol/control.h"

/* On success it takes *recipe, the file that CONTROL_START brings. */
int service_start(const struct control_message *request, int *recipe, struct error *err);
void service_stop(const char *name);
int service_forget(const char *name, struct error *err);

/*
 * Refuses new services, and stops those of the highest rank that is still active. Call it again as
 * they end. Returns whether all have.
 */
bool service_wind_down(void);

/* Sends the states that are news, as control_send does. To a new agent, all are. */
int service_report(int socket);
void service_report_again(void);
