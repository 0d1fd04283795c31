#include "controller/features/folder/report.h"

#include "lib/base/fs.h"
#include "lib/base/utf8.h"
#include "lib/json/filename.h"

#define DELETE_CODE 0x7f

static const struct section {
    const char *list, *count, *heading;
} sections[] = {
    {"changes", "changesCount", "Changes:"},
    {"leftOut", "leftOutCount", "Left out:"},
    {"conflicts", "conflictsCount", "Conflicts:"},
    {"refused", "refusedCount", "Not applied:"},
    {"review", NULL, "Read these first, since programs on this machine run or obey them unasked:"},
};

static cJSON *list_in(cJSON *report, const char *name)
{
    return json_get(report, name) ?: cJSON_AddArrayToObject(report, name);
}

void report_add(cJSON *report, const char *list, const char *path, const char *why)
{
    JSON_SET(json_append_object(list_in(report, list)), {"path", filename_json(slice_of(path))},
             {"why", json_string(why)});
}

void report_note(cJSON *report, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    AUTO_FREE char *note = xvasprintf(format, args);
    va_end(args);
    if (!json_array_has(json_get(report, "notes"), note))
        json_append_string(list_in(report, "notes"), note);
}

void report_change(cJSON *report, const struct item *change)
{
    report_add(report, "changes", change->path,
               !change->old.type       ? "added"
               : !change->version.type ? "deleted"
                                       : "changed");
}

static bool has_any_of(const struct items *files, const char *tree)
{
    size_t low = 0;

    for (size_t high = files->count; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (strcmp(files->at[middle].path, tree) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    const char *rest = low < files->count ? skip_prefix(files->at[low].path, tree) : NULL;
    return rest && (!*rest || slice_ends_with(slice_of(tree), "/"));
}

/* Keys come first, so that a list which is cut still names them. */
void report_left_out(cJSON *report, const struct items *left_out, const struct items *files)
{
    static const struct {
        enum item_kind kind;
        const char *why;
    } reasons[] = {
        {ITEM_KEY, "holds a key"},
        {ITEM_UNREADABLE, "cannot be read as a file"},
        {ITEM_GIT_NAME, "could be taken for one of git's own"},
        {ITEM_IGNORED, "ignored"},
        {ITEM_IGNORED_TREE, "ignored"},
    };

    for (size_t reason = 0; reason < ARRAY_SIZE(reasons); reason++)
        for (size_t i = 0; i < left_out->count; i++) {
            const struct item *item = &left_out->at[i];

            if (item->kind == reasons[reason].kind &&
                (item->kind != ITEM_IGNORED_TREE || !has_any_of(files, item->path)))
                report_add(report, "leftOut", item->path, reasons[reason].why);
        }
}

void report_shorten(cJSON *report, int most)
{
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        cJSON *list = json_get(report, sections[i].list);
        int count = cJSON_GetArraySize(list);

        if (count > most && sections[i].count)
            json_set_int(report, sections[i].count, count);
        while (count-- > most && sections[i].count)
            cJSON_DeleteItemFromArray(list, most);
    }
}

static bool is_hidden(uint32_t c)
{
    return (c >= 0x80 && c < 0xa0) || c == 0x61c || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

void report_make_visible(struct buf *out, struct slice text, bool lines)
{
    while (text.len) {
        uint32_t c = 0;
        size_t len = utf8_decode(text, &c);
        bool is_layout = lines && (c == '\n' || c == '\t' || slice_starts_with(text, "\r\n"));

        if (!len || ((c < ' ' || c == DELETE_CODE) && !is_layout))
            buf_printf(out, "\\x%02x", (unsigned char)*text.data);
        else if (is_hidden(c))
            buf_printf(out, "\\u%04x", c);
        else
            buf_append(out, slice_head(text, len));
        text = slice_skip(text, len ?: 1);
    }
}

static void add_section(struct buf *out, const cJSON *report, const struct section *section)
{
    const cJSON *list = json_get(report, section->list), *entry;
    int64_t more =
        section->count ? json_get_int(report, section->count, 0) - cJSON_GetArraySize(list) : 0;

    if (list && list->child)
        buf_printf(out, "%s\n", section->heading);
    cJSON_ArrayForEach(entry, list) {
        buf_puts(out, "  ");
        report_make_visible(out, slice_of(json_get_string(entry, "path")), false);
        buf_puts(out, " (");
        report_make_visible(out, slice_of(json_get_string(entry, "why")), false);
        buf_puts(out, ")\n");
    }
    if (more > 0)
        buf_printf(out, "  and %lld more\n", (long long)more);
}

int report_print(const cJSON *report, bool aside, struct error *err)
{
    AUTO_BUF struct buf out = {0};
    const cJSON *note;

    for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
        add_section(&out, report, &sections[i]);
    cJSON_ArrayForEach(note, json_get(report, "notes")) {
        report_make_visible(&out, slice_of(json_as_string(note)), false);
        buf_putc(&out, '\n');
    }
    int r = buf_check(&out, "the report", err);
    if (r == 0 && (r = fd_write_all(aside ? STDERR_FILENO : STDOUT_FILENO, buf_slice(&out))) < 0)
        return error_sys(err, r, "cannot print the report");
    return r;
}
