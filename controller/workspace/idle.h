/* Stops a workstation that nobody has used for BERTH_IDLE_STOP, and in which no job runs. */
#pragma once

/* A watcher of the workspace's link. */
void idle_watch(void *workspace);
