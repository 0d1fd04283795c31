#include "controller/features/spare/spare.h"

#include "controller/base/background.h"
#include "controller/base/settings.h"
#include "controller/workspace/authorities.h"
#include "controller/workspace/lifecycle.h"
#include "controller/workspace/runtime.h"
#include "controller/workspace/systems.h"
#include "lib/base/log.h"
#include "lib/protocol/spare.h"

#define PREPARE_TIMEOUT_MS (60 * 1000)
#define TAKE_TIMEOUT_MS 2000
#define LEFTOVER_TRIES 3
#define LEFTOVER_FIRST_PAUSE_MS 1000
#define LEFTOVER_PAUSE_MS_MAX (10 * 60 * 1000)

struct taking {
    struct spare spare;
    struct record wanted;
};

static unsigned outdatings;

void spares_outdate(void)
{
    outdatings++;
}

unsigned spares_epoch(void)
{
    return outdatings + settings.changes;
}

static int digest_sources(const struct workspace *workspace, char digest[SHA256_HEX_SIZE],
                          struct error *err)
{
    AUTO_RECORD struct record record = record_copy(&workspace->record);
    const struct backend *backend = workspace->backend;
    AUTO_BUF struct buf sources = {0};

    int r = authorities_read(&sources, err) ?: backend->describe_sources(&record, &sources, err);
    digest_sha256_hex(buf_slice(&sources), digest);
    return r;
}

int spare_check_sources(struct spare spare, struct error *err)
{
    char now[SHA256_HEX_SIZE];

    int r = digest_sources(spare.workspace, now, err);
    if (r == 0 && (spare.epoch != spares_epoch() || !streq(now, spare.sources)))
        return error_set(err, ESTALE, "its image or the settings have changed");
    return r;
}

static int prepare_agent(struct workspace *workspace, const char *language, cJSON **result,
                         struct error *err)
{
    AUTO_JSON cJSON *params = JSON_OF({"language", language ? json_string(language) : NULL});
    SCOPED_TIMEOUT(PREPARE_TIMEOUT_MS);

    return link_call(workspace, SPARE_PREPARE_METHOD, params, result, err);
}

/* Its sources are noted first, so that it is unfit if they change meanwhile. */
int spare_make(struct spare *spare, struct record *record, const char *language, struct error *err)
{
    struct spare made = {workspace_add(record), spares_epoch(), ""};

    int r = digest_sources(made.workspace, made.sources, err);
    r = r ?: workspace_start(made.workspace, NULL, err);
    r = r ?: prepare_agent(made.workspace, language, NULL, err);
    if (r < 0)
        spare_discard(&made);
    *spare = made;
    return r;
}

void spare_discard(struct spare *spare)
{
    AUTO_WORKSPACE struct workspace *workspace = TAKE_PTR(spare->workspace);

    if (workspace)
        workspace_discard(workspace);
}

/* Only its agent can tell, from whichever of its folders are left. */
static int ask_if_used(struct workspace *workspace, bool *used, struct error *err)
{
    const struct recreation with_what_is_left = {.keep_system = true, .make_missing = true};
    AUTO_JSON cJSON *result = NULL;

    int r = workspace_start(workspace, NULL, err);
    if (r == -ENODATA)
        r = workspace_recreate(workspace, &with_what_is_left, NULL, err);
    r = r ?: prepare_agent(workspace, NULL, &result, err);
    *used = r < 0 || json_get_bool(result, "used", false);
    return r;
}

/* An engine that is down, or a disk that is full, says nothing about it, so it is waited out. */
static bool may_be_used(struct workspace *workspace)
{
    int64_t pause = LEFTOVER_FIRST_PAUSE_MS;
    int r, tries = LEFTOVER_TRIES;
    struct error err;
    bool used;

    while ((r = ask_if_used(workspace, &used, &err)) < 0 &&
           (r == -EHOSTDOWN || r == -ENOSPC || --tries > 0) && fiber_sleep(pause) == 0)
        pause = MIN(2 * pause, LEFTOVER_PAUSE_MS_MAX);
    if (!tries)
        log_line("cannot tell whether a spare that was left holds any work: %s", err.message);
    return used;
}

static int recover(struct workspace *workspace, struct error *err)
{
    AUTO_RECORD struct record next = record_copy(&workspace->record);
    AUTO_FREE char *name = xasprintf("recovered-%.8s", next.id);
    AUTO(fiber_unlock) struct fiber_lock *held = NULL;

    int r = workspace_lock(workspace, &held, err);
    if (r < 0)
        return r;
    record_set(&next.name, name);
    workspace_rename_spare(workspace, &next);
    workspace->stage = STAGE_ESTABLISHED;
    log_line("what berth.db had as a spare may hold work, and is now called %s", name);
    return workspace_update(workspace, &next, err);
}

void spare_clear_leftover(struct workspace *workspace)
{
    struct error err;

    if (workspace->record.state == WORKSPACE_DESTROYED || !may_be_used(workspace))
        workspace_discard(workspace);
    else if (fiber_status() == 0 && recover(workspace, &err) < 0)
        log_line("%s", err.message);
}

/* The rest of a new record comes from the settings, or can be changed while it runs. */
bool spare_fits(const struct spare *spare, const struct record *wanted)
{
    const struct workspace *workspace = spare->workspace;

    if (!workspace || !workspace->link.up || workspace->lock.held || spare->epoch != spares_epoch())
        return false;

    const struct record *record = &workspace->record;
    return streq(record->image, wanted->image) && record->image_pinned == wanted->image_pinned &&
           record->profile == wanted->profile && record->network == wanted->network;
}

/* Its answer also shows that it is alive. */
static int tell_agent(struct workspace *workspace, struct error *err)
{
    AUTO_JSON cJSON *params = JSON_OF({"settings", cJSON_CreateObject()});
    SCOPED_TIMEOUT(TAKE_TIMEOUT_MS);

    link_describe_name(&workspace->record, params);
    return link_call(workspace, SPARE_TAKE_METHOD, params, NULL, err);
}

/* It is stored last. Until then, the next controller would find a spare, and remove it. */
static int make_it_theirs(struct taking *taking, struct error *err)
{
    struct workspace *workspace = taking->spare.workspace;
    AUTO_RECORD struct record next = record_copy(&workspace->record);

    next.memory = taking->wanted.memory;
    next.millicpus = taking->wanted.millicpus;
    int r = spare_check_sources(taking->spare, err) ?: workspace->backend->prepare(&next, err);
    if (r == 0 &&
        (next.memory != workspace->record.memory || next.millicpus != workspace->record.millicpus))
        r = workspace->backend->lower_limits(&next, err);
    r = r ?: tell_agent(workspace, err) ?: FEATURES_ASK(created, workspace, workspace->arguments, err);
    return r ?: workspace_update(workspace, &next, err);
}

/* As after a first start. */
static void establish(struct workspace *workspace)
{
    cJSON_Delete(TAKE_PTR(workspace->arguments));
    runtime_note_start(workspace, "was created");
    workspace->stage = STAGE_ESTABLISHED;
    if (workspace->link.up)
        fiber_start(&workspace->link.watchers, idle_watch, workspace);
    if (workspace->record.kind == KIND_WORKSPACE)
        systems_copy_images_soon();
}

static void finish_taking(void *argument)
{
    AUTO_FREE struct taking *taking = argument;
    AUTO_WORKSPACE struct workspace *workspace = taking->spare.workspace;
    struct error err;

    if (make_it_theirs(taking, &err) == 0) {
        establish(workspace);
    } else {
        log_line("%s is made afresh, and not from the spare: %s", workspace->record.name,
                 err.message);
        if (workspace_start_over(workspace, &taking->wanted, &err) < 0)
            log_line("cannot remove the spare: %s", err.message);
    }
    fiber_unlock(&workspace->lock);
    record_free(&taking->wanted);
}

struct workspace *spare_take(struct spare *spare, const struct record *wanted)
{
    struct taking *taking = NEW(struct taking);
    struct workspace *workspace = spare->workspace;
    SCOPED_SHIELD();

    *taking = (struct taking){TAKE_VALUE(*spare, (struct spare){0}), record_copy(wanted)};
    record_set(&taking->wanted.id, workspace->record.id);
    fiber_lock(&workspace->lock); /* it is free, so this does not wait */
    workspace_rename_spare(workspace, wanted);
    background_start(finish_taking, taking);
    return workspace_ref(workspace);
}
