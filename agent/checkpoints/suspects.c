#include "agent/checkpoints/suspects.h"

#define RECORDS_MAX (2 * MIB)
#define PLAIN FRAME_SCOPE
#define WRITTEN FRAME_READ

void suspects_free(struct suspects *suspects)
{
    buf_free(&suspects->records);
    suspects->last = 0;
}

bool suspects_next(struct slice *rest, struct slice *path, bool *written)
{
    struct frame record;

    if (!frame_next(rest, &record))
        return false;
    *path = record.payload;
    *written = record.type == WRITTEN;
    return true;
}

/* The newest record takes in a path that it covers, as when a file is written again and again. */
static void append(struct suspects *suspects, struct slice path, bool written)
{
    struct slice newest = slice_skip(buf_slice(&suspects->records), suspects->last);
    struct frame record;

    if (!frame_next(&newest, &record) || !checkpoint_path_is_within(path, record.payload)) {
        suspects->last = suspects->records.len;
        frame_put(&suspects->records, written ? WRITTEN : PLAIN, path);
    } else if (written && path.len == record.payload.len) {
        suspects->records.data[suspects->last] = WRITTEN;
    }
}

static int compare_records(const void *a, const void *b)
{
    return checkpoint_path_compare(((const struct frame *)a)->payload,
                                   ((const struct frame *)b)->payload);
}

static struct slice cut_to_depth(struct slice path, size_t depth)
{
    size_t len = 0;

    for (; depth && len < path.len; len++)
        if (!path.data[len] && --depth == 0)
            break;
    return slice_head(path, len);
}

/* Returns the depth of the deepest path that is left. */
static size_t rebuild(struct suspects *suspects, size_t depth_max)
{
    CLEANUP(suspects_free) struct suspects old = TAKE_VALUE(*suspects, (struct suspects){0});
    AUTO_BUF struct buf list = {0};
    size_t deepest = 0;
    struct frame record;

    for (struct slice rest = buf_slice(&old.records); frame_next(&rest, &record);)
        buf_append(&list, SLICE(&record, sizeof(record)));
    struct frame *records = (struct frame *)(void *)list.data;
    size_t count = list.len / sizeof(record);
    if (count)
        qsort(records, count, sizeof(record), compare_records);

    for (size_t i = 0; i < count; i++) {
        struct slice path = cut_to_depth(records[i].payload, depth_max);
        size_t depth = 0;

        append(suspects, path, records[i].type == WRITTEN);
        for (struct slice name; slice_split(&path, '\0', &name);)
            depth++;
        deepest = MAX(deepest, depth);
    }
    return deepest;
}

void suspects_tidy(struct suspects *suspects)
{
    rebuild(suspects, CHECKPOINT_DEPTH_MAX);
}

void suspects_add(struct suspects *suspects, struct slice path, bool written)
{
    append(suspects, path, written);
    if (suspects->records.len <= RECORDS_MAX)
        return;

    size_t depth = rebuild(suspects, CHECKPOINT_DEPTH_MAX);
    while (suspects->records.len > RECORDS_MAX / 2)
        depth = rebuild(suspects, depth - 1);
}

void suspects_add_all(struct suspects *suspects, const struct suspects *more)
{
    struct slice path;
    bool written;

    for (struct slice rest = buf_slice(&more->records); suspects_next(&rest, &path, &written);)
        suspects_add(suspects, path, written);
}
