#include "agent/files/patch_plan.h"

#include "lib/base/tree.h"

#define PLAN_BYTES_MAX (128 * MIB)

static void draft_free(struct draft *draft)
{
    snapshot_release(&draft->before);
    buf_free(&draft->now.bytes);
    buf_free(&draft->base.bytes);
    free(draft->identity);
    free(draft);
}
DEFINE_AUTO(struct draft *, draft_free)

void plan_release(struct plan *plan)
{
    while (plan->count)
        draft_free(plan->drafts[--plan->count]);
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

static bool is_below(const char *path, const char *folder)
{
    return *(skip_prefix(path, folder) ?: "") == '/';
}

static struct draft *find(const struct plan *plan, const char *identity)
{
    for (size_t i = 0; i < plan->count; i++)
        if (streq(plan->drafts[i]->identity, identity))
            return plan->drafts[i];
    return NULL;
}

/* A folder may take the place of a link, and then what the link leads to is not in it. */
static bool is_below_removed_link(const struct plan *plan, const char *real)
{
    for (size_t i = 0; i < plan->count; i++) {
        const struct draft *link = plan->drafts[i];

        if (S_ISLNK(link->before.st.st_mode) && !link->now.exists &&
            is_below(real, link->path.real))
            return true;
    }
    return false;
}

int plan_spend(struct plan *plan, size_t bytes, struct error *err)
{
    plan->bytes += bytes;
    if (plan->bytes > PLAN_BYTES_MAX)
        return error_set(err, EFBIG, "the files are over %zu MiB in all; split the patch",
                         PLAN_BYTES_MAX / MIB);
    return 0;
}

static void copy_version(struct version *to, const struct version *from)
{
    buf_free(&to->bytes);
    *to = *from;
    to->bytes = (struct buf){0};
    buf_append(&to->bytes, buf_slice(&from->bytes));
}

int plan_copy(struct plan *plan, struct version *to, const struct version *from, struct error *err)
{
    int r = plan_spend(plan, from->bytes.len, err);

    if (r == 0)
        copy_version(to, from);
    return r;
}

static int read_draft(struct plan *plan, struct draft *draft, bool follow, struct error *err)
{
    const struct snapshot *before = &draft->before;
    unsigned flags = SNAPSHOT_MAY_BE_ABSENT | (follow ? 0 : SNAPSHOT_NO_FOLLOW);

    draft->folder.exists = !follow && lstat(draft->path.real, &draft->folder.st) == 0 &&
                           S_ISDIR(draft->folder.st.st_mode);
    int r = draft->folder.exists ? 0 : snapshot_take(&draft->path, flags, &draft->before, err);
    struct version on_disk = {
        .exists = before->exists,
        .is_link = S_ISLNK(before->st.st_mode),
        .mode = before->st.st_mode & ALLPERMS,
        .like = S_ISREG(before->st.st_mode) ? &before->st : NULL,
        .bytes = before->bytes,
    };
    return r ?: plan_copy(plan, &draft->now, &on_disk, err);
}

int plan_fail_exists(const struct draft *draft, struct error *err)
{
    return error_set(err, EEXIST, "%s already exists; update it, or delete it first",
                     draft->path.shown);
}

int plan_open(struct plan *plan, const char *name, bool follow, struct draft **found,
              struct error *err)
{
    AUTO(draft_free) struct draft *fresh = NEW(struct draft);

    int r = path_parse(name, &plan->base, &fresh->path, err);
    if (r < 0)
        return r;
    bool absent = is_below_removed_link(plan, fresh->path.real);
    fresh->identity = absent ? xstrdup(fresh->path.real) : identify(fresh->path.real, follow);

    struct draft *draft = find(plan, fresh->identity);
    bool known = draft;
    if (!known) {
        if (!absent && (r = read_draft(plan, fresh, follow, err)) < 0)
            return r;
        draft = plan->drafts[plan->count++] = TAKE_PTR(fresh);
    } else if (!follow) {
        /* It may have been reached through a link before, and now it is the file that is meant. */
        draft->path = fresh->path;
    }
    if (!known || draft->commit != plan->commit) {
        if (draft->displaced)
            return plan_fail_exists(draft, err);
        copy_version(&draft->base, &draft->now);
        draft->commit = plan->commit;
    }
    *found = draft;
    return 0;
}

/* Whether the patch deletes every file in a folder. */
static bool is_emptied(const struct plan *plan, const char *folder)
{
    AUTO(closedir) DIR *dir = opendir(folder);

    for (const char *name; dir && (name = tree_next_name(dir));) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
        const struct draft *draft = find(plan, path);
        struct stat st;

        if (lstat(path, &st) < 0 ||
            (S_ISDIR(st.st_mode) ? !is_emptied(plan, path) : !draft || draft->now.exists))
            return false;
    }
    return dir && !errno;
}

static bool replaces_folder(const struct draft *draft)
{
    return draft->folder.exists && draft->now.exists;
}

static bool goes_with_its_folder(const struct plan *plan, const struct draft *draft)
{
    for (size_t i = 0; i < plan->count && !draft->now.exists; i++)
        if (replaces_folder(plan->drafts[i]) &&
            is_below(draft->identity, plan->drafts[i]->identity))
            return true;
    return false;
}

static bool changes_nothing(const struct draft *draft)
{
    const struct snapshot *before = &draft->before;
    const struct version *now = &draft->now;

    if (!now->exists || !before->exists)
        return now->exists == before->exists;
    return now->is_link == S_ISLNK(before->st.st_mode) &&
           slice_equal(buf_slice(&now->bytes), buf_slice(&before->bytes)) &&
           (!now->set_mode || now->mode == (before->st.st_mode & ALLPERMS));
}

static int check_place(const struct plan *plan, const struct draft *draft, struct error *err)
{
    if (draft->displaced)
        return plan_fail_exists(draft, err);
    if (replaces_folder(draft) && !is_emptied(plan, draft->identity))
        return error_set(err, EISDIR, "%s is a directory, with files that the patch leaves in it",
                         draft->path.shown);
    return 0;
}

int plan_commit(struct plan *plan, cJSON *paths, struct buf *summary, struct error *err)
{
    static const struct version absent;
    AUTO_FREE struct change *changes = xcalloc(2 * plan->count, sizeof(*changes));
    size_t count = 0;

    for (size_t i = 0; i < plan->count; i++) {
        const struct draft *draft = plan->drafts[i];

        int r = check_place(plan, draft, err);
        if (r < 0)
            return error_wrap(err, r, "no file was changed");
        if (changes_nothing(draft))
            continue;
        if (replaces_folder(draft))
            changes[count++] = (struct change){&draft->path, &draft->folder, &absent};
        if (!goes_with_its_folder(plan, draft))
            changes[count++] = (struct change){&draft->path, &draft->before, &draft->now};
        json_append_string(paths, draft->path.shown);
        buf_printf(summary, "%c %s\n",
                   !draft->now.exists     ? 'D'
                   : draft->before.exists ? 'M'
                                          : 'A',
                   draft->path.shown);
    }
    return change_commit(changes, count, err);
}

void plan_prune(const struct plan *plan)
{
    AUTO_FREE char *base = realpath(plan->base.real, NULL);

    for (size_t i = 0; base && i < plan->count; i++) {
        const struct draft *draft = plan->drafts[i];
        AUTO_FREE char *folder = xstrdup(draft->identity);

        if (draft->now.exists || !draft->before.exists)
            continue;
        do
            *strrchr(folder, '/') = '\0';
        while (is_below(folder, base) && rmdir(folder) == 0);
    }
}
