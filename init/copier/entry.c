#include "init/copier/entry.h"

#include "lib/protocol/outer.h"

const char *const part_names[PARTS] = {"workspace", "home", "docker", "system", "image"};

bool entry_has_content(const struct file_entry *entry)
{
    return S_ISREG(entry->mode) && !entry->is_hard_link;
}

bool entry_is_device(const struct file_entry *entry)
{
    bool is_whiteout = S_ISCHR(entry->mode) && entry->device == 0 && entry->part != PART_IMAGE;

    return (S_ISCHR(entry->mode) || S_ISBLK(entry->mode)) && !is_whiteout;
}

bool entry_is_name(struct slice text)
{
    return text.len && !slice_is(text, ".") && !slice_is(text, "..") &&
           !memchr(text.data, '/', text.len) && !memchr(text.data, '\0', text.len);
}

bool entry_next_extent(const struct file_entry *entry, int64_t *start, int64_t *end)
{
    off_t data = *end < entry->size ? lseek(entry->fd, *end, SEEK_DATA) : entry->size;

    if (data >= entry->size || (data < 0 && errno == ENXIO))
        return false;
    off_t hole = data < 0 ? -1 : lseek(entry->fd, data, SEEK_HOLE);
    *start = MAX(data, *end);
    *end = hole > *start ? MIN(hole, entry->size) : entry->size;
    return true;
}

char *part_folder(enum part part, const char *storage, const char *system)
{
    static const char *const folders[PARTS] = {OUTER_REPO, OUTER_HOME, OUTER_DOCKER, "files",
                                               OUTER_OWN_IMAGE};

    if (part < PART_SYSTEM)
        return xasprintf("%s/%s", storage, folders[part]);
    return xasprintf("%s/" OUTER_SYSTEM "/" OUTER_FORMAT "/%s/%s", storage, system, folders[part]);
}
