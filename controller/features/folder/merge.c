#include "controller/features/folder/merge.h"

#include "controller/client/shell_word.h"
#include "controller/features/folder/base.h"
#include "controller/features/folder/git_output.h"
#include "controller/features/folder/objects.h"
#include "controller/features/folder/report.h"
#include "controller/features/folder/review.h"
#include "lib/folder/side.h"

/* Deletions make way for files. But a file that was merged under a new name goes only after that.
 */
enum round {
    ROUND_NONE,
    ROUND_DELETE,
    ROUND_PUT,
    ROUND_OLD_NAMES
};

enum conflict {
    NO_CONFLICT,
    CONFLICT_MARKED,
    CONFLICT_WHOLE,
    CONFLICT_DELETED_HERE,
    CONFLICT_DELETED_THERE
};

/* What is done about one change. */
struct step {
    enum round round;
    struct item write;
    enum conflict conflict;
    const struct step *after; /* which must have arrived first */
    bool arrived;
};

struct merge {
    struct folder *folder;
    const struct offer *offer;
    enum place into;
    struct snapshot ours;
    struct step *steps; /* one for each of the offer's changes */
    cJSON *report;
};

static void merge_free(struct merge *merge)
{
    snapshot_free(&merge->ours);
    free(merge->steps);
}

void offer_free(struct offer *offer)
{
    items_free(&offer->base);
    items_free(&offer->changes);
}

int merge_read_offer(struct folder *folder, enum place from, struct offer *offer, cJSON *report,
                     struct error *err)
{
    AUTO_SNAPSHOT struct snapshot theirs = {0};

    offer->from = from;
    int r = base_load(folder, &offer->base, err)
                ?: exchange_scan(folder, from, &offer->base, &theirs, err);
    if (r == 0 && !folder->base)
        report_note(report, "The workspace has lost its " SIDE_BASE_FILE
                            ", so all files count as new, and none is replaced or deleted.");
    report_left_out(report, &theirs.left_out, &theirs.files);
    return r ?: snapshot_compare(&offer->base, &theirs.files, &offer->changes, err);
}

static bool is_regular(const struct version *version)
{
    return version->type == FILE_PLAIN || version->type == FILE_EXECUTABLE;
}

static bool same_content(const struct version *a, const struct version *b)
{
    return memcmp(a->id, b->id, sizeof(a->id)) == 0;
}

/* Returns an enum merged. */
static int combine(const struct merge *merge, const struct version *ours,
                   const struct version *base, const struct version *theirs, struct version *result,
                   struct error *err)
{
    const char *const labels[] = {place_names[merge->into], "base",
                                  place_names[merge->offer->from]};

    if (!is_regular(ours) || !is_regular(base) || !is_regular(theirs))
        return MERGED_NOT;
    *result = same_content(ours, base) ? *theirs : *ours;
    result->type = ours->type == base->type ? theirs->type : ours->type;
    if (same_content(ours, base) || same_content(theirs, base) || same_content(ours, theirs))
        return MERGED_CLEANLY;
    return objects_merge(merge->folder, (const struct version *const[]){ours, base, theirs}, labels,
                         result, err);
}

/* As after an undo of that one file, which leaves the base as it is. */
static bool takes_back_a_sync(const struct merge *merge, const struct item *change)
{
    const struct item *shared = items_find(&merge->offer->base, change->path);

    return merge->into == IN_FOLDER && shared->kind == ITEM_SYNCED &&
           version_equal(&shared->old, &change->version);
}

static int plan_step(const struct merge *merge, const struct item *change, struct step *step,
                     struct error *err)
{
    const struct version *ours = &items_find(&merge->ours.files, change->path)->version;
    const struct version *theirs = &change->version;
    bool would_revert = takes_back_a_sync(merge, change);
    struct version result;

    step->write =
        (struct item){theirs->type ? ITEM_FILE : ITEM_DELETE, *theirs, *ours, .path = change->path};
    if (version_equal(ours, theirs))
        return 0;
    if (version_equal(ours, &change->old) && !would_revert) {
        step->round = theirs->type ? ROUND_PUT : ROUND_DELETE;
        return 0;
    }
    if (!theirs->type) {
        step->conflict = CONFLICT_DELETED_THERE;
        return 0;
    }

    int r = would_revert ? MERGED_NOT : combine(merge, ours, &change->old, theirs, &result, err);
    step->round = ROUND_PUT;
    if (r == MERGED_NOT) {
        step->write.kind = ITEM_BESIDE;
        step->conflict = ours->type ? CONFLICT_WHOLE : CONFLICT_DELETED_HERE;
    } else if (r >= 0) {
        step->write.version = result;
        step->conflict = r == MERGED_WITH_MARKERS ? CONFLICT_MARKED : NO_CONFLICT;
    }
    return MIN(r, 0);
}

static struct step *step_for(const struct merge *merge, const char *path)
{
    const struct item *change = items_find(&merge->offer->changes, path);

    return *change->path ? &merge->steps[change - merge->offer->changes.at] : NULL;
}

/* The giver has renamed a file that was changed here. */
static int follow_their_rename(struct merge *merge, const char *from, const char *to,
                               struct error *err)
{
    struct step *old = step_for(merge, from), *new = step_for(merge, to);
    struct version result;

    if (!old || !new || old->conflict != CONFLICT_DELETED_THERE || new->round != ROUND_PUT ||
        new->write.old.type || new->conflict)
        return 0;
    int r = combine(merge, &old->write.old, &items_find(&merge->offer->base, from)->version,
                    &new->write.version, &result, err);
    if (r < 0 || r == MERGED_NOT)
        return MIN(r, 0);
    new->write.version = result;
    new->conflict = r == MERGED_WITH_MARKERS ? CONFLICT_MARKED : NO_CONFLICT;
    *old = (struct step){ROUND_OLD_NAMES, old->write, .after = new};
    return 0;
}

/* The giver has changed a file that was renamed here. */
static int follow_our_rename(struct merge *merge, const char *from, const char *to,
                             struct error *err)
{
    const struct item *ours = items_find(&merge->ours.files, to);
    struct step *step = step_for(merge, from);
    struct version result;

    if (!step || step->conflict != CONFLICT_DELETED_HERE || step_for(merge, to))
        return 0;

    /* The owner was asked about the old name, and not about this one. */
    if (merge->into == IN_FOLDER && review_reader_of(to) && !review_reader_of(from))
        return 0;
    int r = combine(merge, &ours->version, &items_find(&merge->offer->base, from)->version,
                    &step->write.version, &result, err);
    if (r < 0 || r == MERGED_NOT)
        return MIN(r, 0);
    step->write = (struct item){ITEM_FILE, result, ours->version, .path = ours->path};
    step->conflict = r == MERGED_WITH_MARKERS ? CONFLICT_MARKED : NO_CONFLICT;
    return 0;
}

static int for_each_rename(struct merge *merge, const struct items *changes,
                           int (*follow)(struct merge *, const char *, const char *,
                                         struct error *),
                           struct error *err)
{
    AUTO_BUF struct buf out = {0};
    const char *from, *to;

    int r = objects_diff(merge->folder, changes, WORDS("-z", "--name-status", "--diff-filter=R"),
                         &out, err);
    for (struct slice rest = buf_slice(&out); r == 0 && slice_next_string(&rest) &&
                                              (from = slice_next_string(&rest)) &&
                                              (to = slice_next_string(&rest));)
        r = follow(merge, from, to, err);
    return r;
}

static int plan(struct merge *merge, struct error *err)
{
    const struct items *changes = &merge->offer->changes;
    AUTO_ITEMS struct items our_changes = {0};
    bool deleted_here = false, deleted_there = false;
    int r = 0;

    for (size_t i = 0; r == 0 && i < changes->count; i++) {
        r = plan_step(merge, &changes->at[i], &merge->steps[i], err);
        deleted_here |= merge->steps[i].conflict == CONFLICT_DELETED_HERE;
        deleted_there |= merge->steps[i].conflict == CONFLICT_DELETED_THERE;
    }
    if (r == 0 && deleted_there)
        r = for_each_rename(merge, changes, follow_their_rename, err);
    if (r == 0 && deleted_here)
        r = snapshot_compare(&merge->offer->base, &merge->ours.files, &our_changes, err)
                ?: for_each_rename(merge, &our_changes, follow_our_rename, err);
    return r;
}

/* Even a clean merge may delete work that was never committed, so that is kept first. */
static int keep_replaced(const struct merge *merge, struct error *err)
{
    AUTO_FREE char *ref =
        xasprintf("refs/replaced/%s/%lld", place_names[merge->into], (long long)wall_ms());
    AUTO_ITEMS struct items replaced = {0};
    int r = 0;

    for (const struct step *step = merge->steps;
         r == 0 && step < merge->steps + merge->offer->changes.count; step++)
        if (step->round && step->write.old.type && step->write.kind != ITEM_BESIDE)
            r = items_add(&replaced, &step->write, err);
    if (r < 0 || !replaced.count || (r = objects_keep_old(merge->folder, &replaced, ref, err)) < 0)
        return r;

    AUTO_FREE char *store = shell_word(merge->folder->store);
    if (merge->into == IN_FOLDER)
        report_note(merge->report,
                    "To get what was replaced or deleted: git -C %s archive %s >replaced.tar",
                    store, ref);
    return 0;
}

static char *describe_conflict(const struct merge *merge, const struct step *step,
                               const struct item *outcome)
{
    const char *here = place_names[merge->into], *there = place_names[merge->offer->from];

    if (outcome->kind == ITEM_PUT_BESIDE && step->conflict == CONFLICT_DELETED_HERE)
        return xasprintf("deleted in the %s, and changed in the %s, whose version is %s", here,
                         there, outcome->path);
    if (outcome->kind == ITEM_PUT_BESIDE)
        return xasprintf("the %s keeps its own, and the %s's is %s", here, there, outcome->path);
    if (outcome->kind == ITEM_KEPT || step->conflict == CONFLICT_DELETED_THERE)
        return xasprintf("deleted in the %s, and kept since it was changed in the %s", there, here);
    return step->conflict == CONFLICT_MARKED
               ? xstrdup("both changed the same lines, which now stand between markers")
               : NULL;
}

static void take_outcome(struct merge *merge, struct step *step, const struct item *outcome)
{
    AUTO_FREE char *conflict = describe_conflict(merge, step, outcome);

    step->arrived = outcome->kind != ITEM_REFUSED;
    if (!step->arrived)
        report_add(merge->report, "refused", step->write.path, outcome->path);
    else if (conflict)
        report_add(merge->report, "conflicts", step->write.path, conflict);
    else if (step->round)
        report_change(merge->report, &step->write);
}

static bool is_due(const struct step *step, enum round round)
{
    return step->round == round && (!step->after || step->after->arrived);
}

static int run_round(struct merge *merge, enum round round, struct error *err)
{
    struct step *end = merge->steps + merge->offer->changes.count;
    AUTO_ITEMS struct items writes = {0}, outcomes = {0};
    size_t next = 0;
    int r = 0;

    for (const struct step *step = merge->steps; r == 0 && round && step < end; step++)
        if (is_due(step, round))
            r = items_add(&writes, &step->write, err);
    if (r == 0 && writes.count)
        r = exchange_write(merge->folder, merge->into, &writes, &outcomes, err);
    for (struct step *step = merge->steps; r == 0 && step < end; step++)
        if (is_due(step, round))
            take_outcome(merge, step,
                         round ? &outcomes.at[next++] : &(struct item){.kind = ITEM_DONE});
    return r;
}

static int add_to_base(const struct merge *merge, size_t i, struct items *base, struct error *err)
{
    const struct step *step = &merge->steps[i];
    struct item shared = merge->offer->changes.at[i];

    if (merge->into == IN_WORKSPACE && step->round && !step->conflict &&
        streq(step->write.path, shared.path) &&
        !version_equal(&step->write.old, &step->write.version)) {
        shared.kind = ITEM_SYNCED;
        shared.old = step->write.old;
    }
    return items_add(base, &shared, err);
}

static int advance_base(const struct merge *merge, struct error *err)
{
    const struct offer *offer = merge->offer;
    AUTO_ITEMS struct items base = {0};
    int r = 0;

    for (size_t i = 0; r == 0 && i < offer->changes.count; i++)
        if (merge->steps[i].arrived && offer->changes.at[i].version.type)
            r = add_to_base(merge, i, &base, err);
    for (size_t i = 0; r == 0 && i < offer->base.count; i++) {
        const struct step *step = step_for(merge, offer->base.at[i].path);

        if (!step || !step->arrived)
            r = items_add(&base, &offer->base.at[i], err);
    }
    items_sort(&base);
    if (r < 0)
        return r;
    return merge->into == IN_FOLDER && merge->folder->base ? base_update(merge->folder, &base, err)
                                                           : base_begin(merge->folder, &base, err);
}

int merge_take_offer(struct folder *folder, const struct offer *offer, cJSON *report,
                     struct error *err)
{
    CLEANUP(merge_free)
    struct merge merge = {folder, offer, offer->from == IN_FOLDER ? IN_WORKSPACE : IN_FOLDER,
                          .report = report};

    if (!offer->changes.count)
        return 0;
    merge.steps = xcalloc(offer->changes.count, sizeof(*merge.steps));
    int r = exchange_scan(folder, merge.into, &offer->base, &merge.ours, err) ?: plan(&merge, err);
    r = r ?: keep_replaced(&merge, err);
    for (enum round round = ROUND_NONE; r == 0 && round <= ROUND_OLD_NAMES; round++)
        r = run_round(&merge, round, err);
    return r ?: advance_base(&merge, err);
}
