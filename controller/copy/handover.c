#include "controller/copy/handover.h"

#include "controller/base/disk.h"
#include "controller/base/settings.h"
#include "controller/copy/owner_path.h"
#include "controller/copy/repack.h"
#include "lib/base/fs.h"
#include "lib/base/units.h"
#include "lib/json/filename.h"

#define KEEP_SINCE 2 /* the protocol version from which an agent can keep files that differ */
#define HANDOVERS_AT_ONCE 6
#define PROGRESS_INTERVAL_MS 1000
#define INPUT_NAMES_BYTES_MAX 1000
#define CHANGES_NAMED_MAX 64 /* for more, all of /output is copied */

struct handover {
    struct mcp_request *request;
    int64_t reported_at;
    struct budget_share turn;
    struct stream *stream;
};

static struct budget turns = {"turns to copy files", .limit = HANDOVERS_AT_ONCE};

static void handover_end(struct handover *handover)
{
    stream_close(handover->stream);
    budget_release(&handover->turn);
}

/* Waits for its turn first, so that no agent holds a transfer open for one that is queued. */
static int handover_begin(struct handover *handover, struct workspace *workspace,
                          const char *method, cJSON *params, struct error *err)
{
    JSON_SET(params, {"version", json_int(TRANSFER_VERSION)},
             {"maxBytes", json_int(settings.max_transfer)});
    int r = budget_take(&turns, 1, &handover->turn, err);

    handover->reported_at = now_ms();
    return r ?: link_open_stream(workspace, method, params, &handover->stream, NULL, err);
}

static void report_progress(int64_t bytes, void *context)
{
    struct handover *handover = context;
    char size[UNITS_TEXT_SIZE];

    if (now_ms() - handover->reported_at < PROGRESS_INTERVAL_MS)
        return;
    handover->reported_at = now_ms();
    mcp_progress(handover->request, "%s copied", units_format_size(bytes, size));
}

static bool goes_up(const char *path)
{
    struct slice rest = slice_of(path), step;

    while (slice_split(&rest, '/', &step))
        if (slice_is(step, ".."))
            return true;
    return false;
}

/* Only /output has none. Any other folder needs one, or it would mix with earlier exports. */
static char *name_of_export(const char *path)
{
    AUTO_BUF struct buf bytes = {0};
    struct slice folder = slice_of(path);

    while (slice_ends_with(folder, "/") || slice_ends_with(folder, "/."))
        folder.len--;
    if (slice_is(folder, HANDOVER_OUTPUT))
        return NULL;
    if (slice_is(folder, ".") || !*path)
        return xstrdup("workspace");
    if (slice_is(folder, "~"))
        return xstrdup("home");
    filename_unescape(&bytes, folder);
    return transfer_item_name(buf_string(&bytes) ?: "") ?: xstrdup("folder");
}

static void show_as_owner(cJSON *files, int first)
{
    for (int i = first; i < cJSON_GetArraySize(files); i++) {
        AUTO_FREE char *shown = owner_path_from_ours(json_as_string(cJSON_GetArrayItem(files, i)));

        cJSON_ReplaceItemInArray(files, i, json_text(slice_of(shown)));
    }
}

static int export(struct workspace *workspace, const char *path, enum transfer_conflict on_conflict,
                  struct mcp_request *request, struct transfer_report *report, struct error *err)
{
    CLEANUP(handover_end) struct handover handover = {.request = request};
    AUTO_FREE char *where = xasprintf("%s/%s/", settings.output_dir, workspace->record.name);
    AUTO_FREE char *name = name_of_export(path);
    AUTO_JSON cJSON *params = JSON_OF({"path", json_string(path)});
    struct disk_guard guard = disk_guard_of(where);
    struct transfer_target target = {where,
                                     name,
                                     on_conflict,
                                     .max_bytes = settings.max_transfer,
                                     .progress = {report_progress, &handover},
                                     .room = {disk_guard_take, &guard}};
    bool existed = access(where, F_OK) == 0;
    int listed = cJSON_GetArraySize(report->files);

    if (goes_up(workspace->record.name))
        return error_set(err, EPERM, "a folder's name cannot have \"..\" in it");
    int r = handover_begin(&handover, workspace, "berth/pack", params, err)
                ?: transfer_receive(handover.stream, &target, report, err);
    if (!existed && !report->file_count)
        rmdir(where);
    show_as_owner(report->files, listed);
    return r;
}

int handover_export(struct workspace *workspace, const char *path, struct mcp_request *request,
                    struct transfer_report *report, struct error *err)
{
    return export(workspace, path, TRANSFER_NUMBER, request, report, err);
}

int handover_salvage(struct workspace *workspace, struct mcp_request *request,
                     struct transfer_report *report, struct error *err)
{
    return export(workspace, HANDOVER_OUTPUT, TRANSFER_KEEP, request, report, err);
}

/* What lies directly in /output and holds the changed files, as the keys of an object. */
static cJSON *items_of(const cJSON *changes)
{
    const cJSON *paths = json_get(changes, "paths"), *path;

    if (json_get_bool(changes, "many", false) || cJSON_GetArraySize(paths) > CHANGES_NAMED_MAX)
        return JSON_OF({HANDOVER_OUTPUT, json_bool(true)});

    cJSON *items = cJSON_CreateObject();
    cJSON_ArrayForEach(path, paths) {
        const char *text = json_as_string(path) ?: "";
        AUTO_FREE char *item = xasprintf(HANDOVER_OUTPUT "/%.*s", (int)strcspn(text, "/"), text);

        json_set_bool(items, item, true);
    }
    return items;
}

int handover_export_changes(struct workspace *workspace, const cJSON *changes,
                            struct transfer_report *report, struct error *err)
{
    AUTO_JSON cJSON *items = items_of(changes);
    const cJSON *item;
    int failure = 0;

    cJSON_ArrayForEach(item, items) {
        struct error own;

        int r = export(workspace, item->string, TRANSFER_NUMBER_OR_ADD, NULL, report, &own);
        if (r < 0) {
            failure = r;
            *err = own;
        }
    }
    return failure;
}

/* An assistant has no other way to see what the owner has put there. */
static int fail_missing(const char *name, const char *top, struct error *err)
{
    AUTO(closedir) DIR *dir = opendir(top);
    AUTO_FREE char *folder = owner_path_from_ours(top);
    AUTO_BUF struct buf names = {0};
    struct dirent *entry;
    size_t unlisted = 0;

    while (dir && (entry = readdir(dir))) {
        if (entry->d_name[0] == '.')
            continue;
        if (names.len >= INPUT_NAMES_BYTES_MAX) {
            unlisted++;
            continue;
        }
        buf_puts(&names, names.len ? ", " : "");
        filename_escape(&names, slice_of(entry->d_name));
        buf_puts(&names, entry->d_type == DT_DIR ? "/" : "");
    }
    if (unlisted)
        buf_printf(&names, ", and %zu more", unlisted);
    return error_set(err, ENOENT, "%.*s is not in the owner's input folder, %s, which %s%s",
                     SLICE_ARG(slice_of(name)), folder,
                     names.len ? "has: " : "is empty; ask the owner to put it there",
                     buf_string(&names));
}

static int fail_outside(const char *source, struct error *err)
{
    AUTO_FREE char *folder = owner_path_from_ours(settings.input_dir);

    return error_set(err, EPERM,
                     "%.*s is outside the input folder; ask the owner to put it in %s, or to "
                     "run berth cp",
                     SLICE_ARG(slice_of(source)), folder);
}

static int fail_not_given(const struct principal *guest, struct error *err)
{
    AUTO_FREE char *folder = owner_path_from_ours(settings.input_dir);
    int len = (int)strcspn(guest->confined_to, ",");

    return error_set(err, EPERM,
                     "this client may import only from a folder that is named for one of its "
                     "workspaces; ask the owner to put the file in %s/%.*s, and pass %.*s/NAME",
                     folder, len, guest->confined_to, len, guest->confined_to);
}

int handover_find_input(const struct principal *principal, const char *source, struct input *input,
                        struct error *err)
{
    AUTO_BUF struct buf bytes = {0};

    /* The text is judged first, so that an error tells nothing of what exists elsewhere. */
    filename_unescape(&bytes, slice_of(source));
    AUTO_FREE char *ours = owner_path_to_ours(buf_string(&bytes));
    const char *name = ours[0] == '/' ? skip_folder(ours, settings.input_dir) : ours;
    if (!name || goes_up(name))
        return fail_outside(source, err);
    name += strspn(name, "/");

    struct slice own = SLICE(name, principal_is_guest(principal) ? strcspn(name, "/") : 0);
    if (principal_is_guest(principal) && !principal_is_given(principal, own))
        return fail_not_given(principal, err);

    AUTO_FREE char *top =
        xasprintf("%s%s%.*s", settings.input_dir, own.len ? "/" : "", SLICE_ARG(own));
    AUTO_FREE char *path = xasprintf("%s/%s", settings.input_dir, name);
    AUTO_FREE char *root = realpath(top, NULL), *real = realpath(path, NULL);
    if (!root || !real)
        return fail_missing(source, top, err);
    if (!skip_folder(real, root))
        return fail_outside(source, err);
    *input = (struct input){TAKE_PTR(real), xstrdup(name)};
    return 0;
}

void handover_release_input(struct input *input)
{
    free(input->real);
    free(input->name);
}

/* Returns 1 or 0. An agent agrees to pack whatever exists. */
static int exists_inside(struct workspace *workspace, const char *path, const char *below,
                         struct error *err)
{
    AUTO_STREAM struct stream *stream = NULL;
    AUTO_BUF struct buf whole = {0};

    buf_printf(&whole, "%s/", path);
    filename_escape(&whole, slice_of(below));
    AUTO_JSON cJSON *params =
        JSON_OF({"version", json_int(TRANSFER_VERSION)}, {"path", json_string(buf_string(&whole))});
    int r = link_open_stream(workspace, "berth/pack", params, &stream, NULL, err);
    return r == 0 ? 1 : r == -EREMOTE ? 0 : r;
}

/* An agent that cannot keep files may import only to where there are none. */
static int check_vacant(struct workspace *workspace, const char *path, const char *name,
                        struct error *err)
{
    int r = name ? exists_inside(workspace, path, "..", err) : 0; /* whether it is a folder */

    if (r >= 0)
        r = exists_inside(workspace, path, r ? name : ".", err);
    if (r <= 0)
        return r;
    return error_set(err, EEXIST,
                     "the destination exists, and the agent in %s is too old to keep files that "
                     "differ; give a new path, set overwrite, or use workspace_recreate_runtime",
                     workspace->record.name);
}

int handover_import(struct workspace *workspace, const struct input *input, const char *path,
                    unsigned flags, struct mcp_request *request, struct transfer_report *report,
                    struct error *err)
{
    CLEANUP(handover_end) struct handover handover = {.request = request};
    bool extract = flags & HANDOVER_EXTRACT, keep = !(flags & HANDOVER_OVERWRITE);
    AUTO_FREE char *name = extract ? NULL : transfer_item_name(input->name);
    AUTO_JSON cJSON *params =
        JSON_OF({"path", json_string(path)}, {"name", filename_json(slice_of(name))},
                {"allLinks", json_bool(!extract)}, {"keep", json_bool(keep)});
    struct transfer_source source = {input->real,
                                     settings.max_transfer,
                                     {report_progress, &handover},
                                     extract ? repack_archive : NULL};

    int r = handover_begin(&handover, workspace, "berth/unpack", params, err);
    if (r == 0 && keep && workspace->link.protocol < KEEP_SINCE)
        r = check_vacant(workspace, path, name, err);
    return r ?: transfer_send(handover.stream, &source, report, err);
}
