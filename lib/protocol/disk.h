/*
 * What the disk's watcher (lib/disk/watcher.h) is told by the controller, and tells the agent.
 * Nothing that is enforced depends on the agent, which only puts the watcher's state into words.
 */
#pragma once

#include <stdint.h>

/* "LIMIT,RESERVE", in bytes. 0 is none, and a reserve of DISK_RESERVE_BY_SIZE is the default. */
#define DISK_VARIABLE "BERTH_DISK_WATCH"
#define DISK_RESERVE_BY_SIZE (-1)

#define DISK_FOLDER "/run/berth/disk"
#define DISK_STATE "state" /* a struct disk_state */
#define DISK_ASK "ask"     /* a FIFO: any byte asks for the figures to be brought up to date */

/* While there is no room, a write past this offset fails in any file. */
#define DISK_FULL_FILE_MAX ((int64_t)16 * 1024)

/* An agent that finds DISK_VARIABLE set sends this to init when work begins. */
#define DISK_WORK_SIGNAL SIGURG
#define DISK_WORK_SIGNAL_GAP_MS 500

enum disk_bound {
    DISK_BOUND_LIMIT,
    DISK_BOUND_RESERVE,
};

/* Sizes are in bytes, and times are of now_us. Both sides are from one bundle. */
struct disk_state {
    int64_t limit, used; /* `used` is negative until it has been measured */
    int64_t reserve, host_size, host_free;
    int64_t room;          /* what the workspace may still write */
    int64_t refused_at;    /* when it last became full, or had a request or a process refused */
    int64_t answered_to;   /* whoever asked before this time has his figures */
    enum disk_bound bound; /* which of the two leaves less room */
    uint8_t is_full, has_quota;
};
