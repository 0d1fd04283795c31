#include "controller/base/feature.h"

#include <assert.h>

static size_t count_entries(const char *list, size_t entry_size)
{
    size_t count = 0;

    while (list && *(void *const *)(const void *)(list + count * entry_size))
        count++;
    return count;
}

void entries_append(void *list, size_t room, const void *more, size_t entry_size)
{
    size_t count = count_entries(list, entry_size), added = count_entries(more, entry_size);

    assert(count + added < room);
    if (added)
        memcpy((char *)list + count * entry_size, more, added * entry_size);
}
