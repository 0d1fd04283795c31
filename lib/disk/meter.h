/*
 * How much a workspace takes up at this moment, without walking its folders at each look.
 *
 * Since the last walk it has grown by no more than the disk has lost, which statfs tells, and by no
 * more than its processes have written, which /proc tells. The lesser of the two is taken, so
 * neither a neighbour's writing nor its own rewriting is held against it. The greater says when
 * another walk is needed. With a quota, the kernel has the figure.
 */
#pragma once

#include "lib/disk/space.h"
#include "lib/disk/usage.h"
#include "lib/disk/worker.h"

#define METER_DISKS_MAX (USAGE_FOLDERS_MAX + 1) /* and the root */

struct meter_sources {
    struct space_limits limits;
    struct usage_folders folders;
    int disks[METER_DISKS_MAX]; /* a file on each file system that the workspace can write to */
    size_t disk_count;
    int64_t (*quota_used)(void); /* optional */
};

struct meter_mark {
    int64_t used, level, written;
};

struct meter {
    struct meter_sources sources;
    struct space space; /* of the disk that is nearest to its reserve */
    int64_t used;       /* until it is measured, only its changes mean anything */
    bool is_measured;

    /* Since the last walk began: the most that it can have grown, and whether anything changed. */
    int64_t unseen;
    bool has_changed;

    int64_t walked_from_us; /* when the last walk that has ended began */
    int64_t walk_took_ms, walk_ended_ms;
    struct worker walker;

    /* The rest is for meter.c alone. */
    struct worker counter;
    struct meter_mark settled, at_walk;
    int64_t level, written, last_count, walk_began_us;
};

/* Returns 0 or a negative errno. */
int meter_open(struct meter *meter, const struct meter_sources *sources);

/* Brings `space` and `used` up to date. Asking the processes costs more, so it may be left out. */
void meter_read(struct meter *meter, bool ask_processes);

/* Holds nothing that has happened so far against what the workspace does from now on. */
void meter_settle(struct meter *meter);

/* Takes this for the use, unless that has been measured. */
void meter_assume(struct meter *meter, int64_t used);

/* Counts bytes that are about to be taken without being written. */
void meter_add_allocation(struct meter *meter, int64_t bytes);

void meter_begin_walk(struct meter *meter);

/* If a walk has ended, or does in time, puts `used` right and gives by how much. */
bool meter_end_walk(struct meter *meter, int timeout_ms, int64_t *correction);
