/* Records how each background job ended, so that this outlives its workstation. */
#pragma once

/* A companion of the workspace's link. */
void job_ends_follow(void *workspace);
