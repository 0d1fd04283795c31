#include "lib/archive/transfer.h"
#include "lib/json/filename.h"

#define FILES_LISTED_BYTES (12 * KIB)
#define KEPT_LISTED_BYTES (4 * KIB)
#define SKIPPED_LISTED_MAX 20
#define SKIPPED_TEXT_MAX 300
#define CUT_MARK "..."

void transfer_report_release(struct transfer_report *report)
{
    cJSON_Delete(report->files);
    cJSON_Delete(report->kept);
    cJSON_Delete(report->skipped);
    *report = (struct transfer_report){0};
}

static void list_path(cJSON **list, size_t *listed_bytes, size_t max, struct slice path)
{
    *listed_bytes += path.len + sizeof("\"\",");
    if (*listed_bytes > max)
        return;
    *list = *list ?: cJSON_CreateArray();
    cJSON_AddItemToArray(*list, filename_json(path));
}

void transfer_report_file(struct transfer_report *report, struct slice path, int64_t bytes)
{
    report->file_count++;
    report->bytes += bytes;
    if (report->all_files)
        buf_add_string(report->all_files, path);
    list_path(&report->files, &report->files_bytes, FILES_LISTED_BYTES, path);
}

void transfer_report_keep(struct transfer_report *report, struct slice path)
{
    report->kept_count++;
    list_path(&report->kept, &report->kept_bytes, KEPT_LISTED_BYTES, path);
}

static struct slice shorten(struct slice text, struct buf *storage)
{
    if (text.len <= SKIPPED_TEXT_MAX)
        return text;
    buf_clear(storage);
    buf_append(storage, slice_head(text, SKIPPED_TEXT_MAX - strlen(CUT_MARK)));
    buf_puts(storage, CUT_MARK);
    return buf_slice(storage);
}

void transfer_report_skip(struct transfer_report *report, struct slice path, const char *reason)
{
    AUTO_BUF struct buf storage = {0};

    report->skipped_count++;
    if (cJSON_GetArraySize(report->skipped) == SKIPPED_LISTED_MAX)
        return;
    report->skipped = report->skipped ?: cJSON_CreateArray();

    cJSON *entry = json_append_object(report->skipped);
    slice_eat(&path, "./");
    json_set(entry, "path", filename_json(shorten(path, &storage)));
    json_set_text(entry, "reason", shorten(slice_of(reason), &storage));
}

/* Returns whether the list is cut. */
static bool describe_list(cJSON *object, const char *key, const cJSON *list, const char *count_key,
                          int64_t count)
{
    json_set(object, key, cJSON_Duplicate(list, true) ?: cJSON_CreateArray());
    json_set_int(object, count_key, count);
    return cJSON_GetArraySize(list) < count;
}

void transfer_report_describe(const struct transfer_report *report, cJSON *object)
{
    bool cut = describe_list(object, "files", report->files, "fileCount", report->file_count);

    json_set_int(object, "bytes", report->bytes);
    if (report->kept_count)
        cut |= describe_list(object, "kept", report->kept, "keptCount", report->kept_count);
    if (report->skipped_count)
        cut |= describe_list(object, "skipped", report->skipped, "skippedCount",
                             report->skipped_count);
    if (cut)
        json_set_bool(object, "truncated", true);
}
