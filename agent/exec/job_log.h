/*
 * One stream of a job's output, in memory and addressed by byte offset. It keeps the first bytes
 * and the latest ones; what lies between is dropped as the log grows. Zeroed is empty.
 */
#pragma once

#include "lib/base/buf.h"

#define JOB_LOG_BLOCK (32 * KIB) /* the size of the head, and the unit of the tail */
#define JOB_LOG_TAIL_MAX (4 * MIB)

/* The newest block may be all but empty, so a whole one stays before it. */
#define JOB_LOG_BLOCKS_MIN 2

struct job_log {
    uint64_t size;    /* every byte ever written, and so the offset of the next */
    uint64_t dropped; /* how many are missing after the head */
    struct buf head;
    char **blocks;
    size_t block_count;
};

void job_log_free(struct job_log *log);
void job_log_append(struct job_log *log, struct slice bytes);

/*
 * Appends up to `max` consecutive bytes from *offset on, and moves *offset past them. It stops
 * short of a gap; from inside one, it starts after it. Returns how many bytes it skipped so.
 */
uint64_t job_log_read(const struct job_log *log, uint64_t *offset, size_t max, struct buf *out);

/* Drops the oldest block of the tail. False if the tail is as short as it gets. */
bool job_log_shrink(struct job_log *log);

/* The memory that all logs hold together. */
size_t job_log_total(void);
