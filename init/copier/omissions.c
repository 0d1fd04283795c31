#include "init/copier/omissions.h"

/* JSON may take six bytes for one, and the result must fit in a frame. */
#define NAMED_BYTES_MAX (8 * KIB)

static struct {
    cJSON *named;
    size_t bytes;
    int64_t count;
} omissions;

void omissions_add(const struct file_entry *entry, const char *reason)
{
    AUTO_FREE char *path = xasprintf(ENTRY_FORMAT, ENTRY_ARG(entry));

    omissions.count++;
    omissions.bytes += strlen(path) + strlen(reason);
    if (omissions.bytes > NAMED_BYTES_MAX)
        return;
    omissions.named = omissions.named ?: cJSON_CreateArray();
    JSON_SET(json_append_object(omissions.named), {"path", json_string(path)},
             {"reason", json_string(reason)});
}

cJSON *omissions_take(void)
{
    return JSON_OF({"leftOut", TAKE_PTR(omissions.named) ?: cJSON_CreateArray()},
                   {"leftOutCount", json_int(omissions.count)});
}
