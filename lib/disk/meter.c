#include "lib/disk/meter.h"

#include "lib/disk/processes.h"

#include <sys/stat.h>

#define COUNT_WAIT_MS 20
#define COUNT_LATE_MS 2000
#define WALK_LATE_MS 60000
#define WALK_LATE_FACTOR 10

static int64_t walk(void *folders)
{
    return usage_measure(folders);
}

static int64_t count_written(UNUSED void *context)
{
    return processes_written();
}

static void drop_repeated_disks(struct meter_sources *sources)
{
    dev_t devices[METER_DISKS_MAX];
    size_t kept = 0;

    for (size_t i = 0; i < sources->disk_count; i++) {
        struct stat st = {0};
        size_t same = 0;

        fstat(sources->disks[i], &st);
        while (same < kept && devices[same] != st.st_dev)
            same++;
        if (same < kept)
            continue;
        devices[kept] = st.st_dev;
        sources->disks[kept++] = sources->disks[i];
    }
    sources->disk_count = kept;
}

/* A disk that gives no answer keeps the last figures. */
static int read_disks(struct meter *meter)
{
    struct space tightest = {0}, space;
    int64_t level = 0;

    for (size_t i = 0; i < meter->sources.disk_count; i++) {
        int r = space_read(meter->sources.disks[i], meter->sources.limits.reserve, &space);
        if (r < 0)
            return r;
        if (i == 0 || space.free - space.reserve < tightest.free - tightest.reserve)
            tightest = space;
        level += space.level;
    }
    meter->space = tightest;
    meter->level = level;
    return 0;
}

int meter_open(struct meter *meter, const struct meter_sources *sources)
{
    *meter = (struct meter){.sources = *sources, .has_changed = true};
    drop_repeated_disks(&meter->sources);

    int r = read_disks(meter);
    meter_settle(meter);
    if (r < 0 || sources->quota_used)
        return r;
    return worker_start(&meter->walker, walk, &meter->sources.folders)
               ?: worker_start(&meter->counter, count_written, NULL);
}

static struct meter_mark mark_now(const struct meter *meter)
{
    return (struct meter_mark){meter->used, meter->level, meter->written};
}

static int64_t growth_since(const struct meter *meter, const struct meter_mark *mark)
{
    return MAX(MIN(mark->level - meter->level, meter->written - mark->written), 0);
}

/* The total falls when a process that nobody waits for ends. */
static int64_t newly_written(struct meter *meter)
{
    int wait_ms = meter->counter.is_busy ? 0 : COUNT_WAIT_MS;
    int64_t count;

    worker_ask(&meter->counter);
    if (!worker_take(&meter->counter, wait_ms, &count))
        return 0;

    int64_t more = count - TAKE_VALUE(meter->last_count, count);
    return MAX(more, 0);
}

/* A workstation can make either thread wait, on a file system of its own. */
static bool is_blinded(const struct meter *meter)
{
    return worker_is_late(&meter->counter, COUNT_LATE_MS) ||
           worker_is_late(&meter->walker, WALK_LATE_MS + WALK_LATE_FACTOR * meter->walk_took_ms);
}

void meter_read(struct meter *meter, bool ask_processes)
{
    int64_t before = meter->level;

    if (meter->sources.quota_used) {
        read_disks(meter);
        meter->used = meter->sources.quota_used();
        meter->is_measured = true;
        meter->walked_from_us = now_us();
        return;
    }

    int64_t written = ask_processes ? newly_written(meter) : 0;
    read_disks(meter);
    int64_t lost = MAX(before - meter->level, 0);
    meter->written += is_blinded(meter) ? MAX(lost, written) : written;
    meter->unseen += MAX(lost, written);
    meter->has_changed |= before != meter->level || written;
    meter->used = meter->settled.used + growth_since(meter, &meter->settled);
}

void meter_settle(struct meter *meter)
{
    meter->settled = mark_now(meter);
}

void meter_assume(struct meter *meter, int64_t used)
{
    if (!meter->is_measured)
        meter->used = meter->settled.used = used;
}

void meter_add_allocation(struct meter *meter, int64_t bytes)
{
    meter->written += bytes;
}

void meter_begin_walk(struct meter *meter)
{
    if (meter->walker.is_busy || meter->sources.quota_used)
        return;
    meter->at_walk = mark_now(meter);
    meter->walk_began_us = now_us();
    meter->unseen = 0;
    meter->has_changed = false;
    worker_ask(&meter->walker);
}

bool meter_end_walk(struct meter *meter, int timeout_ms, int64_t *correction)
{
    int64_t found, before = meter->used;

    if (!worker_take(&meter->walker, timeout_ms, &found))
        return false;
    meter->walked_from_us = meter->walk_began_us;
    meter->walk_ended_ms = now_ms();
    meter->walk_took_ms = meter->walk_ended_ms - meter->walker.began_ms;
    meter->is_measured = true;

    /* What was written during the walk may or may not have been seen by it. */
    if (found >= 0)
        meter->used = MAX(found, MIN(before, found + growth_since(meter, &meter->at_walk)));
    else
        meter->used = MAX(before, meter->sources.limits.limit);
    meter_settle(meter);
    *correction = meter->used - before;
    return true;
}
