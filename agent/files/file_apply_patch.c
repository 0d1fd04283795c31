/* Works a whole patch out in memory, and only then changes the files. */
#include "agent/files/files.h"
#include "agent/files/patch_plan.h"
#include "agent/files/text.h"
#include "agent/settings.h"
#include "lib/base/utf8.h"
#include "lib/protocol/job_result.h"

/* What a diff of old/x and new/x may be meant for: x, new/x or old/x. */
enum tree {
    TREE_HERE,
    TREE_NEW,
    TREE_OLD,
    TREES,
};

struct patching {
    struct plan plan;
    enum tree tree;
    bool prunes; /* a diff shows no folders, so one that it empties is meant to go */
    const char *charset;
    struct patch_notes notes;
    struct buf summary;
};

static void patching_release(struct patching *patching)
{
    plan_release(&patching->plan);
    buf_free(&patching->notes.words);
    buf_free(&patching->summary);
}

static char *name_in(enum tree tree, const struct patch_file *file)
{
    const char *inner = strchr(file->new_path, '/');

    if (tree == TREE_HERE && inner)
        return xasprintf(".%s", inner);
    return xstrdup(tree == TREE_OLD ? file->old_path : file->new_path);
}

static bool is_in(const struct plan *plan, enum tree tree, const struct patch_file *file)
{
    AUTO_FREE char *name = name_in(tree, file);
    struct path path;
    struct stat st;

    return path_parse(name, &plan->base, &path, IGNORE_ERROR) == 0 && lstat(path.real, &st) == 0;
}

static bool is_move(const struct patch_file *file)
{
    return file->action == PATCH_RENAME || file->action == PATCH_COPY;
}

static bool compares_trees(const struct patch_file *file)
{
    const char *old_tail = strchr(file->old_path, '/'), *new_tail = strchr(file->new_path, '/');

    return !is_move(file) && old_tail && new_tail && streq(old_tail, new_tail) &&
           !streq(file->old_path, file->new_path);
}

/* The one with most of the files that the patch expects. A tie goes to git's choice. */
static enum tree choose_tree(const struct plan *plan, const struct patch *patch)
{
    size_t found[TREES] = {0};
    enum tree best = TREE_HERE;

    for (enum tree tree = 0; tree < TREES; tree++) {
        for (const struct patch_file *f = patch->files; f != patch->files + patch->count; f++)
            found[tree] += compares_trees(f) && f->action != PATCH_ADD && is_in(plan, tree, f);
        if (found[tree] > found[best])
            best = tree;
    }
    return best;
}

/* A plain diff compares any two names, such as x.orig and x. */
static char *choose_name(const struct patching *patching, const struct patch_file *file)
{
    static const enum tree order[] = {TREE_NEW, TREE_OLD, TREE_HERE};

    if (is_move(file) || streq(file->old_path, file->new_path))
        return xstrdup(file->old_path);
    if (compares_trees(file))
        return name_in(patching->tree, file);
    for (size_t i = 0; i < ARRAY_SIZE(order); i++)
        if (is_in(&patching->plan, order[i], file))
            return name_in(order[i], file);
    return xstrdup(file->new_path);
}

static int patch_text(struct patching *patching, const struct patch_file *file,
                      const struct version *old, struct buf *out, struct error *err)
{
    AUTO_BUF struct buf patched = {0};
    AUTO_TEXT struct text text = {0};

    int r =
        text_decode(buf_slice(&old->bytes), old->is_link ? NULL : patching->charset, &text, err);
    for (size_t i = 0; r == 0 && i < file->hunk_count; i++)
        r = text_check_change(text.encoding, file->hunks[i].anchors, err)
                ?: text_check_change(text.encoding, file->hunks[i].body, err);
    r = r ?: patch_apply(file, text.chars, &patched, &patching->notes, err);
    return r ?: text_encode(buf_slice(&patched), text.encoding, out, err);
}

static int patch_bytes(struct patching *patching, const struct patch_file *file,
                       struct draft *draft, struct error *err)
{
    AUTO_BUF struct buf patched = BUF_LIMITED((size_t)settings.max_file_bytes);
    struct version *now = &draft->now;

    if (!file->hunk_count && !file->binary.lines.len)
        return 0;
    patching->notes.path = draft->path.shown;
    int r = file->hunk_count ? patch_text(patching, file, now, &patched, err)
                             : patch_apply_binary(file, buf_slice(&now->bytes), &patched, err);
    if (r < 0)
        return error_wrap(err, r, "%s", draft->path.shown);

    r = plan_spend(&patching->plan, patched.len - MIN(patched.len, now->bytes.len), err);
    buf_free(&now->bytes);
    now->bytes = TAKE_VALUE(patched, (struct buf){0});
    return r;
}

/* Git knows only whether a file is executable, so the rest of an existing mode is kept. */
static void apply_mode(const struct patch_file *file, struct version *now)
{
    bool known = now->like || now->set_mode;
    mode_t old = known ? now->mode : 0644;

    if (!(file->mode & ALLPERMS) || (!known && !(file->mode & S_IXUSR)))
        return;
    now->set_mode = true;
    now->mode = file->mode & S_IXUSR ? old | (old & 0444) >> 2 : old & ~0111u;
}

/* In a git diff, a later rename may take away the file that has the name. */
static int take_name(const struct patch_file *file, struct draft *draft, struct error *err)
{
    if (!draft->now.exists || (!is_move(file) && !draft->now.bytes.len))
        return 0;
    if (!file->git || draft->displaced)
        return plan_fail_exists(draft, err);
    draft->displaced = true;
    return 0;
}

static int plan_addition(const struct patch_file *file, struct draft *draft, struct error *err)
{
    int r = take_name(file, draft, err);

    if (r < 0)
        return r;
    draft->now.exists = true;
    draft->now.is_link = S_ISLNK(file->mode);
    buf_clear(&draft->now.bytes);
    return 0;
}

/* Some models give a new file as an update that only adds. */
static bool adds_from_nothing(const struct patch_file *file)
{
    return file->action == PATCH_UPDATE && file->hunk_count == 1 && file->hunks->numbered &&
           !file->hunks->old_line && slice_starts_with(file->hunks->body, "+") &&
           !slice_contains(file->hunks->body, "\n ") && !slice_contains(file->hunks->body, "\n-");
}

static int fail_absent(const struct draft *draft, struct error *err)
{
    if (draft->folder.exists)
        return error_set(err, EISDIR, "%s is a directory; name each file in it", draft->path.shown);
    if (draft->before.exists)
        return error_set(err, ENOENT, "the patch uses %s after removing it", draft->path.shown);
    return path_fail_missing(&draft->path, err);
}

/* Replaces *draft, the source, with the destination. */
static int plan_move(struct plan *plan, const struct patch_file *file, struct draft **draft,
                     struct error *err)
{
    struct draft *source = *draft;
    bool renames = file->action == PATCH_RENAME;
    bool from_base = source->base.exists && (source->displaced || !renames);
    const struct version *moved = from_base ? &source->base : &source->now;

    if (!moved->exists)
        return fail_absent(source, err);
    int r = plan_open(plan, file->new_path, false, draft, err);
    if (r < 0 || *draft == source)
        return r;
    if ((r = take_name(file, *draft, err) ?: plan_copy(plan, &(*draft)->now, moved, err)) < 0)
        return r;

    /* It keeps its own mode, not that of a file whose name it takes. */
    (*draft)->now.set_mode |= moved->like != NULL;
    if (renames && from_base)
        source->displaced = false;
    else if (renames)
        source->now.exists = false;
    return 0;
}

static int plan_removal(const struct patch_file *file, struct draft *draft, struct error *err)
{
    struct slice left = buf_slice(&draft->now.bytes);

    slice_eat(&left, UTF8_BOM);
    if ((file->hunk_count || file->was_empty) && slice_trim(left).len)
        return error_set(err, ENOTEMPTY, "%s has more in it than the patch deletes",
                         draft->path.shown);
    draft->now.exists = false;
    return 0;
}

static int plan_file(struct patching *patching, const struct patch_file *file, struct error *err)
{
    struct plan *plan = &patching->plan;
    AUTO_FREE char *name = choose_name(patching, file);
    struct draft *draft;

    plan->commit = file->commit;
    patching->prunes |= file->git || file->generated;
    int r =
        plan_open(plan, name, file->action == PATCH_UPDATE && !S_ISLNK(file->mode), &draft, err);
    if (r < 0)
        return r;
    if (file->action == PATCH_ADD || (!draft->now.exists && adds_from_nothing(file)))
        r = plan_addition(file, draft, err);
    else if (is_move(file))
        r = plan_move(plan, file, &draft, err);
    else if (!draft->now.exists)
        r = fail_absent(draft, err);
    if (r < 0 || (r = patch_bytes(patching, file, draft, err)) < 0)
        return r;

    apply_mode(file, &draft->now);
    return file->action == PATCH_DELETE ? plan_removal(file, draft, err) : 0;
}

static void report_notes(struct call *call, struct patch_notes *notes)
{
    if (notes->count > PATCH_NOTES_MAX)
        buf_printf(&notes->words, " %zu more hunks were applied away from their numbers.",
                   notes->count - PATCH_NOTES_MAX);
    if (notes->count)
        json_set_text(call->result, "note", buf_slice(&notes->words));
}

static int apply_patch(void *argument, struct error *err)
{
    struct call *call = argument;
    CLEANUP(patch_release) struct patch patch = {0};
    CLEANUP(patching_release) struct patching patching = {.charset = arg_string(call, "charset")};
    AUTO_JSON cJSON *paths = cJSON_CreateArray();
    int64_t started = now_ms();

    int r = path_parse(arg_string(call, "cwd"), NULL, &patching.plan.base, err)
                ?: patch_parse(arg_bytes(call, "patch"), &patch, err);
    if (r == 0)
        patching.tree = choose_tree(&patching.plan, &patch);
    for (size_t i = 0; r == 0 && i < patch.count; i++)
        r = plan_file(&patching, &patch.files[i], err);
    if (r < 0)
        return error_wrap(err, r, "no file was changed");
    r = plan_commit(&patching.plan, paths, &patching.summary, err);
    if (r < 0)
        return r;
    if (patching.prunes)
        plan_prune(&patching.plan);

    /* Clients of Cloud Sandbox expect the fields of a command. */
    job_result_write(&(struct job_result){.duration_ms = now_ms() - started,
                                          .output = {buf_slice(&patching.summary), slice_of("")}},
                     call->result);
    json_set(call->result, "paths", TAKE_PTR(paths));
    report_notes(call, &patching.notes);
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
                     {"cwd", PARAM_STRING, .description = "Where the patch's paths start."},
                     PARAM_CHARSET),
    .run = run,
};
