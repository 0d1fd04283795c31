/*
 * Makes nested containers and builds trust what the workstation does, whatever their image. While
 * it has secrets, the agent is also `runc`, ahead of the real one on PATH. Under that name it adds
 * a mount and some variables to a container's configuration, and then runs the real one. So no
 * image changes, and neither does a dockerd that is running.
 */
#pragma once

#include "lib/base/util.h"

#define RUNC_NAME "runc"

/* Makes or removes the link, where there is a runc and the system can be written. */
void runc_stand_in(bool wanted);

/* In place of main. It returns only if the real one cannot be run. */
int runc_main(char **argv);
