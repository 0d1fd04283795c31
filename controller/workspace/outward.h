/*
 * All that a workstation can ask of the controller, and all that the controller keeps running for
 * it while its link is up. The controller's own tools are never among these.
 */
#pragma once

#include "controller/workspace/workspace.h"

/* Serves a stream that the agent opened. A handler finds the workspace in its exchange's context.
 */
void outward_serve(struct stream *stream, void *workspace);

void outward_start_companions(struct workspace *workspace);
