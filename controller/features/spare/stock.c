/*
 * Keeps a spare of each kind that is likely to be wanted: a workstation, and the sandbox of each
 * feature that describes one. Only requests set this going, so an idle controller stays asleep.
 * Spares do not outlive the controller: it removes them as it stops, or else as the next starts.
 */
#include "controller/base/background.h"
#include "controller/base/settings.h"
#include "controller/features/spare/spare.h"
#include "controller/workspace/lifecycle.h"
#include "controller/workspace/runtime.h"
#include "lib/base/log.h"

/* A start would take the CPU from the commands that follow a creation, so it waits for a pause. */
#define PAUSE_MS 500
#define PAUSE_WAIT_MS_MAX 5000

#define RECHECK_MS (60 * 1000)
#define RETRY_MS (10 * 60 * 1000)
#define LAST_START_WAIT_MS (10 * 1000)

struct slot {
    const struct spare_kind *kind;
    struct spare spare;
    bool is_wanted;
    int64_t retry_at;
    struct error problem;
};

static struct {
    bool enabled, is_closed, is_due;
    struct slot slots[FEATURES_MAX + 2];
    unsigned epoch;
    int64_t checked_at, busy_at;
    struct fiber_group keeper;
    struct fiber_lock renewing;
} stock;

#define FOR_EACH_SLOT(slot) for (struct slot * (slot) = stock.slots; (slot)->kind; (slot)++)

static struct record describe_workstation(void)
{
    return workspace_default_record("workstation");
}

static const struct spare_kind workstation = {
    .name = "workstation", .group = "workspaces", .describe = describe_workstation};

/* Only behind the boundary can a workstation that runs be given its host name. */
static bool may_have(const struct slot *slot, const struct record *record)
{
    return stock.enabled && slot->is_wanted && backend_named(record->backend)->describe_sources &&
           (record->kind == KIND_SANDBOX || record_has_outer(record)) &&
           (settings_list_has(settings.tools, "all") ||
            settings_list_has(settings.tools, slot->kind->group));
}

static void make(struct slot *slot, struct record *record)
{
    AUTO_FREE char *name = xasprintf("%s" SPARE_MARK, slot->kind->name);
    struct error err;

    record_set(&record->name, name);
    if (spare_make(&slot->spare, record, slot->kind->language, &err) == 0) {
        slot->problem = (struct error){""};
        return;
    }
    if (!streq(err.message, slot->problem.message) && !stock.is_closed)
        log_line("there is no spare %s: %s", slot->kind->name, err.message);
    slot->problem = err;
    slot->retry_at = now_ms() + RETRY_MS;
}

static void renew(struct slot *slot)
{
    AUTO_RECORD struct record record = slot->kind->describe();

    if (may_have(slot, &record) && spare_fits(&slot->spare, &record) &&
        spare_check_sources(slot->spare, IGNORE_ERROR) == 0)
        return;
    spare_discard(&slot->spare);
    if (may_have(slot, &record) && now_ms() >= slot->retry_at && !stock.is_closed)
        make(slot, &record);
}

static int await_pause(int64_t latest)
{
    int64_t left;

    while ((left = MIN(stock.busy_at + PAUSE_MS, latest) - now_ms()) > 0 && fiber_sleep(left) == 0)
        continue;
    return fiber_status();
}

static void keep(UNUSED void *unused)
{
    while (TAKE_VALUE(stock.is_due, false)) {
        int64_t latest = now_ms() + PAUSE_WAIT_MS_MAX;

        stock.checked_at = now_ms();
        FOR_EACH_SLOT(slot) {
            if (!slot->is_wanted || await_pause(latest) < 0 || fiber_lock(&stock.renewing) < 0)
                continue;
            renew(slot);
            fiber_unlock(&stock.renewing);
        }
    }
}

static void check_soon(void)
{
    stock.is_due = true;
    if (!stock.keeper.count && !stock.is_closed)
        fiber_start(&stock.keeper, keep, NULL);
}

static bool is_likely_to_ask(const struct principal *principal, const struct slot *slot)
{
    return principal->role == ROLE_ASSISTANT && !principal->read_only &&
           (slot->kind == &workstation ? !*principal->confined_to
                                       : principal_has_sandboxes(principal));
}

static void note_request(const struct principal *principal)
{
    bool has_changed = TAKE_VALUE(stock.epoch, spares_epoch()) != spares_epoch();

    stock.busy_at = now_ms();
    FOR_EACH_SLOT(slot) {
        const struct workspace *spare = slot->spare.workspace;
        bool is_new = stock.enabled && is_likely_to_ask(principal, slot) &&
                      !TAKE_VALUE(slot->is_wanted, true);

        if (has_changed)
            slot->retry_at = 0;
        if (slot->is_wanted && (is_new || has_changed || (spare && !spare->link.up) ||
                                stock.busy_at - stock.checked_at > RECHECK_MS))
            check_soon();
    }
}

static void note_reply(UNUSED const char *tool, UNUSED bool failed, UNUSED int64_t began_us)
{
    stock.busy_at = now_ms();
}

static struct workspace *take(const struct record *wanted, const struct spare_kind *kind)
{
    FOR_EACH_SLOT(slot) {
        if (!stock.enabled || slot->kind != (kind ?: &workstation))
            continue;
        slot->is_wanted = true;
        slot->retry_at = 0;
        check_soon();

        /* Over BERTH_MAX_ACTIVE, it is the usual start that refuses. */
        if (spare_fits(&slot->spare, wanted) &&
            runtime_check_capacity(&(struct workspace){.record = *wanted}, IGNORE_ERROR) == 0)
            return spare_take(&slot->spare, wanted);
    }
    return NULL;
}

/* A spare gets each new fence too, but is not left to depend on that. */
static int note_fence(struct workspace *workspace, UNUSED struct error *err)
{
    if (!workspace)
        spares_outdate();
    return 0;
}

static void discard_leftover(void *argument)
{
    AUTO_WORKSPACE struct workspace *workspace = argument;

    spare_clear_leftover(workspace);
}

/* The core removes a sandbox that was left, since no record names it. */
static int start(UNUSED struct error *err)
{
    struct slot *slot = stock.slots;
    struct workspace *workspace;

    slot->kind = &workstation;
    FOR_EACH_FEATURE(feature)
        if (feature->spare_kind)
            (++slot)->kind = feature->spare_kind;
    TAILQ_FOREACH(workspace, &workspaces, entry)
        if (record_is_spare(&workspace->record))
            background_start(discard_leftover, workspace_ref(workspace));
    return 0;
}

/* The engine would go on making a container whose request was cancelled. */
static void stop_keeper(void)
{
    SCOPED_TIMEOUT(LAST_START_WAIT_MS);

    stock.is_closed = true;
    if (fiber_lock(&stock.renewing) == 0)
        fiber_unlock(&stock.renewing);
    fiber_group_stop(&stock.keeper);
}

static void discard(void *spare)
{
    spare_discard(spare);
}

static void discard_all(void)
{
    AUTO_GROUP struct fiber_group removals = {0};

    stop_keeper();
    FOR_EACH_SLOT(slot)
        fiber_start(&removals, discard, &slot->spare);
    fiber_group_wait(&removals, 0);
}

static int run_spares(struct call *call, struct error *err)
{
    int r = fiber_group_wait(&stock.keeper, 0);
    if (r < 0)
        return error_sys(err, r, "spares are still being made");

    FOR_EACH_SLOT(slot) {
        const struct workspace *spare = slot->spare.workspace;

        if (spare)
            json_set(call->result, slot->kind->name,
                     JSON_OF({"id", json_string(spare->record.id)}));
        else if (*slot->problem.message)
            json_set(call->result, slot->kind->name,
                     JSON_OF({"problem", json_string(slot->problem.message)}));
    }
    return 0;
}

/* Waits for those that are being made, and gives each one's id or why there is none. */
static const struct tool admin_spares_tool = {
    .name = "admin_spares",
    .access = TOOL_FOR_OWNER,
    .hints = TOOL_READ_ONLY,
    .run = run_spares,
};

/* clang-format off */
static const struct setting spare_table[] = {
    {"BERTH_SPARES", SETTING_BOOL, &stock.enabled, "true",
     .help = "whether to keep a workstation, a task's container and a scratch sandbox started ahead",
     .flags = SETTING_LIVE},
    {0},
};
/* clang-format on */

const struct feature spare_feature = {
    .name = "spare",
    .tools = TOOLS(&admin_spares_tool),
    .settings = spare_table,
    .start = start,
    .stopping = discard_all,
    .take_spare = take,
    .host_changed = spares_outdate,
    .apply_fence = note_fence,
    .requested = note_request,
    .call_ended = note_reply,
};
