#include "agent/files/files.h"

#include "lib/base/digest.h"

/* One queue for all files: links give a file many names, and a change takes milliseconds. */
int files_offload_change(fiber_work *work, struct call *call, struct error *err)
{
    static struct fiber_lock turn;

    int r = fiber_lock(&turn);
    if (r < 0)
        return error_sys(err, r, "nothing was changed");
    r = fiber_offload(work, call, err);
    fiber_unlock(&turn);
    return r;
}

void files_report_hash(struct call *call, struct slice bytes)
{
    char hex[SHA256_HEX_SIZE];

    digest_sha256_hex(bytes, hex);
    json_set_string(call->result, "sha256", hex);
}

void files_report_encoding(struct call *call, struct text_encoding encoding)
{
    if (encoding.kind != TEXT_UTF8 || arg_given(call, "charset"))
        json_set_string(call->result, "encoding", encoding.charset ?: "unknown");
}

static int compare_numbers(const cJSON *a, const cJSON *b, const char *key)
{
    int64_t left = json_get_int(a, key, 0), right = json_get_int(b, key, 0);

    return (left > right) - (left < right);
}

static int compare_by_path(const void *left, const void *right)
{
    const cJSON *a = *(cJSON *const *)left, *b = *(cJSON *const *)right;

    return strcmp(json_get_string(a, "path"), json_get_string(b, "path")) ?: compare_numbers(a, b, "line") ?: compare_numbers(a, b, "offset");
}

void files_sort_by_path(cJSON *array)
{
    size_t count = (size_t)cJSON_GetArraySize(array);
    AUTO_FREE cJSON **items = xcalloc(count + 1, sizeof(cJSON *));

    for (size_t i = 0; i < count; i++)
        items[i] = cJSON_DetachItemFromArray(array, 0);
    qsort(items, count, sizeof(cJSON *), compare_by_path);
    for (size_t i = 0; i < count; i++)
        cJSON_AddItemToArray(array, items[i]);
}
