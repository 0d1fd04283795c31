#include "agent/exec/variables.h"

struct slice variables_name(struct slice entry)
{
    struct slice name = entry;

    slice_split(&entry, '=', &name);
    return name;
}

bool variables_have(const struct buf *list, struct slice name)
{
    struct slice entry;

    for (struct slice rest = buf_slice(list); slice_split(&rest, '\0', &entry);)
        if (entry.len > name.len && entry.data[name.len] == '=' &&
            memcmp(entry.data, name.data, name.len) == 0)
            return true;
    return false;
}

void variables_offer(struct buf *list, struct slice entry)
{
    if (variables_have(list, variables_name(entry)))
        return;
    buf_append(list, entry);
    buf_putc(list, '\0');
}

char **variables_to_vector(const struct buf *list)
{
    size_t count = 0;

    for (size_t i = 0; i < list->len; i++)
        count += list->data[i] == '\0';

    char **vector = xmalloc((count + 1) * sizeof(*vector) + list->len);
    char *text = memcpy(vector + count + 1, buf_slice(list).data, list->len);
    for (size_t i = 0; i < count; i++, text += strlen(text) + 1)
        vector[i] = text;
    vector[count] = NULL;
    return vector;
}
