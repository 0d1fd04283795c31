#include "controller/features/folder/git_output.h"

#include "controller/features/folder/local_git.h"

#include <nettle/base16.h>

static bool has_nul(struct slice bytes)
{
    return bytes.len && memchr(bytes.data, '\0', bytes.len);
}

bool git_output_next_ref(struct slice *rest, struct listed_ref *ref)
{
    while (slice_split(rest, '\n', &ref->target))
        if (!has_nul(ref->target) && slice_split(&ref->target, ' ', &ref->id) &&
            slice_split(&ref->target, ' ', &ref->name) && local_git_is_id(ref->id) &&
            slice_starts_with(ref->name, "refs/") && !slice_contains(ref->name, ".."))
            return true;
    return false;
}

int64_t git_output_blob_size(struct slice line, const char *id)
{
    int64_t size;

    if (!slice_eat(&line, id) || !slice_eat(&line, " blob "))
        return -EINVAL;
    return slice_to_int(line, 0, INT64_MAX, &size) ?: size;
}

bool git_output_version(struct slice hex, struct version *version)
{
    struct base16_decode_ctx decoder = {0};

    return hex.len == GIT_ID_SIZE - 1 && local_git_is_id(hex) &&
           base16_decode_update(&decoder, &(size_t){0}, version->id, hex.len, hex.data);
}

void git_output_configured_paths(struct slice places, struct slice config, struct buf *paths)
{
    struct slice top, common, entry, key;

    if (!slice_split(&places, '\n', &top) || !slice_split(&places, '\n', &common))
        return;
    buf_printf(paths, "%.*s/hooks%c", (int)common.len, common.data, '\0');
    while (slice_split(&config, '\0', &entry)) {
        if (!slice_split(&entry, '\n', &key) || !entry.len)
            continue;
        struct slice from = slice_starts_with(entry, "/")     ? slice_of("")
                            : slice_starts_with(key, "core.") ? top
                                                              : common;

        buf_printf(paths, "%.*s%s%.*s%c", (int)from.len, from.data, from.len ? "/" : "",
                   (int)entry.len, entry.data, '\0');
    }
}
