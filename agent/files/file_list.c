/* Ripgrep would do for files, but it shows no folders or links, and not every image has it. */
#include "agent/files/files.h"
#include "agent/files/walk.h"
#include "agent/settings.h"
#include "lib/json/filename.h"

#define ENTRIES_MAX 20000
#define ENTRY_OVERHEAD_BYTES 40

struct listing {
    cJSON *entries;
    size_t entries_left, bytes_left;
};

static void add_entry(struct walk *walk, const char *path, const struct stat *st)
{
    struct listing *listing = walk->owner;
    AUTO_JSON cJSON *shown = path_json(slice_of(path));
    size_t cost = strlen(shown->valuestring) + ENTRY_OVERHEAD_BYTES;
    char target[PATH_MAX];

    if (!listing->entries_left || cost > listing->bytes_left) {
        walk->cut = "narrow path, depth or glob, or pass a larger max_entries";
        return;
    }
    listing->entries_left--;
    listing->bytes_left -= cost;

    cJSON *entry = json_append_object(listing->entries);
    json_set(entry, "path", TAKE_PTR(shown));
    json_set_string(entry, "type", path_type_name(st->st_mode));
    if (S_ISREG(st->st_mode))
        json_set_int(entry, "bytes", st->st_size);
    ssize_t len = S_ISLNK(st->st_mode) ? readlink(path, target, sizeof(target)) : -1;
    if (len >= 0)
        json_set(entry, "target", filename_json(SLICE(target, (size_t)len)));
}

static void report_count(struct call *call, const char *field, size_t count)
{
    if (count)
        json_set_int(call->result, field, (int64_t)count);
}

static void report(struct call *call, struct walk *walk)
{
    json_set_bool(call->result, "truncated", walk->cut);
    if (walk->cut)
        json_set_string(call->result, "hint", walk->cut);
    report_count(call, "ignored", walk->ignored);
    report_count(call, "hidden", walk->hidden);
    report_count(call, "unreadableFolders", walk->unreadable);
    walk_report_links(walk, call->result);
}

/* A glob that spells out a hidden name asks for it. */
static bool names_hidden(const struct pattern_glob *glob)
{
    struct slice rest = buf_slice(&glob->patterns), pattern;

    while (!glob->inverted && slice_split(&rest, '\0', &pattern))
        if (slice_starts_with(pattern, ".") || slice_contains(pattern, "/."))
            return true;
    return false;
}

static int list(void *argument, struct error *err)
{
    struct call *call = argument;
    CLEANUP(pattern_glob_release) struct pattern_glob glob = {0};
    struct path root;
    struct stat st = {0};

    int r = path_parse(arg_string(call, "path"), NULL, &root, err) ?: path_stat(&root, &st, err);
    if (r < 0 || (r = pattern_glob_parse(arg_string(call, "glob"), &glob, err)) < 0)
        return r;
    json_set_string(call->result, "path", root.shown);

    struct listing listing = {
        .entries = cJSON_AddArrayToObject(call->result, "entries"),
        .entries_left = (size_t)arg_int(call, "max_entries", ENTRIES_MAX),
        .bytes_left = arg_given(call, "max_entries") ? SIZE_MAX : (size_t)settings.max_output_bytes,
    };
    CLEANUP(walk_release)
    struct walk walk = {
        .root = &root,
        .glob = &glob,
        .include_hidden = arg_bool(call, "include_hidden") || names_hidden(&glob),
        .include_ignored = arg_bool(call, "include_ignored"),
        .depth = arg_int(call, "depth", arg_string(call, "glob") ? INT64_MAX : 1),
        .deadline = now_ms() + tool_wait_ms(call->request, FILES_SEARCH_MS),
        .found = add_entry,
        .owner = &listing,
    };
    if (!S_ISDIR(st.st_mode))
        add_entry(&walk, root.real, &st);
    else if ((r = walk_run(&walk, err)) < 0)
        return r;
    files_sort_by_path(listing.entries);
    report(call, &walk);
    return 0;
}

static int run(struct call *call, struct error *err)
{
    return fiber_offload(list, call, err);
}

const struct tool file_list_tool = {
    .name = "file_list",
    .group = "files",
    .description = "List a folder, or find files by name. Leaves out what .gitignore does.",
    .hints = TOOL_READ_ONLY | TOOL_IDEMPOTENT,
    .params =
        PARAMS(PARAM_WORKSPACE_ID, {"path", .type = PARAM_STRING},
               {"depth", PARAM_INT, "Default 1, or all levels with glob.", .min = 1}, PARAM_GLOB,
               {"include_hidden", .type = PARAM_BOOL}, {"include_ignored", .type = PARAM_BOOL},
               {"max_entries", PARAM_INT, .min = 1, .max = ENTRIES_MAX}),
    .run = run,
};
