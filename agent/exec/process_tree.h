/*
 * All the processes of one job, however they detach.
 *
 * Where there are cgroups, the tree is one. Elsewhere its first process is made a subreaper,
 * so that orphans stay below it; and for when that has gone, members are also known by their
 * session, by a mark in their environment, and by having been seen before.
 */
#pragma once

#include "lib/linux/cgroup.h"

#define PROCESS_TREE_MARK_NAME "BERTH_JOB"

struct process_tree {
    char group[48]; /* empty without a cgroup */
    char mark[48];  /* NAME=value */
    pid_t leader;   /* 0 once it has been reaped */
    bool killed;
    struct cgroup_events before;
    struct buf seen;
};

void process_tree_init(struct process_tree *tree);

/* Gives up the cgroup if it is empty, and says whether it was. The tree then has no members. */
bool process_tree_retire(struct process_tree *tree);
void process_tree_free(struct process_tree *tree);

/* Stores up to `max` live members, and returns how many it stored. */
size_t process_tree_members(struct process_tree *tree, pid_t *pids, size_t max);

/* Returns how many members there were. Signal 0 only counts. */
size_t process_tree_signal(struct process_tree *tree, int signal);

/* What the limits have done to the process tree since the count was reset, as it began. */
struct cgroup_events process_tree_events(const struct process_tree *tree);
void process_tree_reset_events(struct process_tree *tree);
