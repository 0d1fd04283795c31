/* Works a whole patch out in memory, and only then changes the files. */
#include "agent/files/change.h"
#include "agent/files/files.h"
#include "agent/files/patch.h"
#include "agent/files/text.h"
#include "agent/settings.h"
#include "lib/utf8.h"

#define PLAN_BYTES_MAX (128 * MIB)

/* A file as it is on disk, and as the patch so far would leave it. */
struct draft {
    struct path path;
    char *identity; /* the same for two paths to one file */
    struct snapshot before;
    bool exists, is_link, set_mode;
    mode_t mode;
    const struct stat *like;
    struct buf bytes;
};

struct plan {
    struct path base;
    struct draft *drafts[2 * PATCH_FILES_MAX];
    size_t count, bytes;
    struct buf summary;
};

static void draft_free(struct draft *draft)
{
    snapshot_release(&draft->before);
    buf_free(&draft->bytes);
    free(draft->identity);
    free(draft);
}
DEFINE_AUTO(struct draft *, draft_free)

static void plan_release(struct plan *plan)
{
    while (plan->count)
        draft_free(plan->drafts[--plan->count]);
    buf_free(&plan->summary);
}

static char *identify(const char *real, bool follow)
{
    const char *name = strrchr(real, '/');
    AUTO_FREE char *folder = xasprintf("%.*s/", (int)(name - real), real);
    AUTO_FREE char *resolved = realpath(folder, NULL);

    return (follow ? realpath(real, NULL) : NULL)
               ?: resolved ? xasprintf("%s%s", resolved, name)
                           : xstrdup(real);
}

static int open_draft(struct plan *plan, const char *name, bool follow, struct draft **found,
                      struct error *err)
{
    AUTO(draft_free) struct draft *draft = NEW(struct draft);

    int r = path_parse(name, &plan->base, &draft->path, err);
    if (r < 0)
        return r;
    draft->identity = identify(draft->path.real, follow);
    for (size_t i = 0; i < plan->count; i++) {
        *found = plan->drafts[i];
        if (!streq((*found)->identity, draft->identity))
            continue;
        /* It may have been reached through a link before, and now it is the file that is meant. */
        if (!follow)
            (*found)->path = draft->path;
        return 0;
    }

    unsigned flags = SNAPSHOT_MAY_BE_ABSENT | (follow ? 0 : SNAPSHOT_NO_FOLLOW);
    r = snapshot_take(&draft->path, flags, &draft->before, err);
    if (r < 0)
        return r;
    plan->bytes += draft->before.bytes.len;
    if (plan->bytes > PLAN_BYTES_MAX)
        return error_set(err, EFBIG, "the files are over %zu MiB in all; split the patch",
                         PLAN_BYTES_MAX / MIB);
    draft->exists = draft->before.exists;
    draft->is_link = S_ISLNK(draft->before.st.st_mode);
    draft->like = draft->exists && !draft->is_link ? &draft->before.st : NULL;
    draft->bytes.max = (size_t)settings.max_file_bytes;
    buf_append(&draft->bytes, buf_slice(&draft->before.bytes));
    *found = plan->drafts[plan->count++] = TAKE_PTR(draft);
    return 0;
}

static bool is_on_disk(const struct plan *plan, const char *name)
{
    struct error ignored;
    struct path path;
    struct stat st;

    return path_parse(name, &plan->base, &path, &ignored) == 0 && lstat(path.real, &st) == 0;
}

/* A plain diff compares any two names, such as x.orig and x, or old/x and new/x. */
static const char *choose_name(const struct plan *plan, const struct patch_file *file)
{
    const char *inner = strchr(file->new_path, '/');

    if (is_on_disk(plan, file->new_path))
        return file->new_path;
    if (is_on_disk(plan, file->old_path))
        return file->old_path;
    if (inner && !streq(file->old_path, file->new_path) && is_on_disk(plan, inner + 1))
        return inner + 1;
    return file->new_path;
}

static int apply_hunks(const struct patch_file *file, struct draft *draft, struct error *err)
{
    AUTO_BUF struct buf patched = {0};
    AUTO_TEXT struct text text = {0};

    if (!file->hunk_count)
        return 0;
    int r = text_decode(buf_slice(&draft->bytes), NULL, &text, err)
                ?: patch_apply(file, text.chars, &patched, err);
    if (r == 0) {
        buf_clear(&draft->bytes);
        r = text_encode(buf_slice(&patched), text.encoding, &draft->bytes, err);
    }
    return r < 0 ? error_wrap(err, r, "%s", draft->path.shown) : 0;
}

/* Git knows only whether a file is executable, so the rest of an existing mode is kept. */
static void apply_mode(const struct patch_file *file, struct draft *draft)
{
    mode_t old = draft->like ? draft->like->st_mode & ALLPERMS : 0644;

    if (!(file->mode & ALLPERMS) || (!draft->like && !(file->mode & S_IXUSR)))
        return;
    draft->set_mode = true;
    draft->mode = file->mode & S_IXUSR ? old | (old & 0444) >> 2 : old & ~0111u;
}

static int create(struct draft *draft, const struct draft *source, struct error *err)
{
    if (draft->exists && (draft->bytes.len || source))
        return error_set(err, EEXIST, "%s already exists; update it, or delete it first",
                         draft->path.shown);
    draft->exists = true;
    buf_clear(&draft->bytes);
    if (source) {
        draft->is_link = source->is_link;
        draft->like = source->like;
        buf_append(&draft->bytes, buf_slice(&source->bytes));
    }
    return 0;
}

/* diff -N, and some models, give a new file as an update that only adds. */
static bool adds_from_nothing(const struct patch_file *file)
{
    return file->action == PATCH_UPDATE && file->hunk_count == 1 && file->hunks->numbered &&
           !file->hunks->old_line && slice_starts_with(file->hunks->body, "+") &&
           !memmem(file->hunks->body.data, file->hunks->body.len, "\n ", 2) &&
           !memmem(file->hunks->body.data, file->hunks->body.len, "\n-", 2);
}

static int plan_move(struct plan *plan, const struct patch_file *file, struct draft **draft,
                     struct error *err)
{
    struct draft *source = *draft;

    int r = open_draft(plan, file->new_path, false, draft, err);
    if (r < 0 || *draft == source)
        return r;
    r = create(*draft, source, err);
    source->exists = file->action == PATCH_COPY;
    return r;
}

static int plan_removal(const struct patch_file *file, struct draft *draft, struct error *err)
{
    struct slice left = buf_slice(&draft->bytes);

    slice_eat(&left, UTF8_BOM);
    if (file->hunk_count && slice_trim(left).len)
        return error_set(err, ENOTEMPTY, "%s has more in it than the patch deletes",
                         draft->path.shown);
    draft->exists = false;
    return 0;
}

static int plan_file(struct plan *plan, const struct patch_file *file, struct error *err)
{
    bool updates = file->action == PATCH_UPDATE;
    struct draft *draft;

    int r = open_draft(plan, updates ? choose_name(plan, file) : file->old_path,
                       updates && !S_ISLNK(file->mode), &draft, err);
    if (r < 0)
        return r;
    if (file->action == PATCH_ADD || (!draft->exists && adds_from_nothing(file))) {
        r = create(draft, NULL, err);
        draft->is_link = S_ISLNK(file->mode);
    } else if (!draft->exists && draft->before.exists) {
        r = error_set(err, ENOENT, "the patch uses %s after removing it", draft->path.shown);
    } else if (!draft->exists) {
        r = path_fail_missing(&draft->path, err);
    } else if (file->action == PATCH_RENAME || file->action == PATCH_COPY) {
        r = plan_move(plan, file, &draft, err);
    }
    if (r < 0 || (r = apply_hunks(file, draft, err)) < 0)
        return r;

    apply_mode(file, draft);
    return file->action == PATCH_DELETE ? plan_removal(file, draft, err) : 0;
}

static bool changes_nothing(const struct draft *draft)
{
    const struct snapshot *before = &draft->before;

    if (!draft->exists || !before->exists)
        return draft->exists == before->exists;
    return draft->is_link == S_ISLNK(before->st.st_mode) &&
           slice_equal(buf_slice(&draft->bytes), buf_slice(&before->bytes)) &&
           (!draft->set_mode || draft->mode == (before->st.st_mode & ALLPERMS));
}

static int commit(struct plan *plan, cJSON *paths, struct error *err)
{
    AUTO_FREE struct change *changes = xcalloc(plan->count, sizeof(*changes));
    size_t count = 0;

    for (size_t i = 0; i < plan->count; i++) {
        const struct draft *draft = plan->drafts[i];

        if (changes_nothing(draft))
            continue;
        changes[count++] = (struct change){
            .kind = !draft->exists   ? CHANGE_DELETE
                    : draft->is_link ? CHANGE_SYMLINK
                                     : CHANGE_WRITE,
            .path = &draft->path,
            .before = &draft->before,
            .bytes = buf_slice(&draft->bytes),
            .set_mode = draft->set_mode,
            .mode = draft->mode,
            .like = draft->like,
        };
        json_append_string(paths, draft->path.shown);
        buf_printf(&plan->summary, "%c %s\n",
                   !draft->exists         ? 'D'
                   : draft->before.exists ? 'M'
                                          : 'A',
                   draft->path.shown);
    }
    return change_commit(changes, count, err);
}

static int apply_patch(struct call *call, struct error *err)
{
    CLEANUP(patch_release) struct patch patch = {0};
    CLEANUP(plan_release) struct plan plan = {0};
    AUTO_JSON cJSON *paths = cJSON_CreateArray();
    int64_t started = now_ms();

    int r = path_parse(arg_string(call, "cwd"), NULL, &plan.base, err)
                ?: patch_parse(arg_bytes(call, "patch"), &patch, err);
    for (size_t i = 0; r == 0 && i < patch.count; i++)
        r = plan_file(&plan, &patch.files[i], err);
    if (r < 0)
        return error_wrap(err, r, "no file was changed");
    r = commit(&plan, paths, err);
    if (r < 0)
        return r;

    /* Clients of Cloud Sandbox expect the fields of a command. */
    json_set_int(call->result, "exitCode", 0);
    json_set_bool(call->result, "timedOut", false);
    json_set_text(call->result, "stdout", buf_slice(&plan.summary));
    json_set_string(call->result, "stderr", "");
    json_set_int(call->result, "durationMs", now_ms() - started);
    json_set_bool(call->result, "running", false);
    json_set(call->result, "paths", TAKE_PTR(paths));
    return 0;
}

static int run(struct call *call, struct error *err)
{
    return files_offload_change(apply_patch, call, err);
}

const struct tool file_apply_patch_tool = {
    .name = "file_apply_patch",
    .group = "files",
    .description =
        "Add, change, rename or delete several files at once: all or none. Takes a "
        "unified or git diff (line numbers may be inexact), or the *** Begin Patch form.",
    .hints = TOOL_DESTRUCTIVE,
    .params = PARAMS(PARAM_WORKSPACE_ID, {"patch", .type = PARAM_BYTES, .required = true},
                     {"cwd", PARAM_STRING, .description = "Where the patch's paths start."}),
    .run = run,
};
