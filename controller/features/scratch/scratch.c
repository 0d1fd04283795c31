/*
 * The scratch sandbox: where code runs when no workspace is named. It is made on first use,
 * hardened, and removed when idle. It keeps nothing, so what is written to its /output goes to the
 * owner. Each client with a token of its own has one, and all the others share one.
 */
#include "controller/base/background.h"
#include "controller/base/feature.h"
#include "controller/base/settings.h"
#include "controller/copy/handover.h"
#include "controller/workspace/lifecycle.h"
#include "controller/workspace/limits.h"
#include "lib/base/log.h"
#include "lib/mcp/content.h"

#define SANDBOX_IMAGE "berth-sandbox:latest"
#define SCRATCH_WORKSPACE "scratch"

/* With the call's own wait, this stays short of the minute after which clients give up. */
#define HANDOVER_TIMEOUT_MS 10000
#define WHOLE_HANDOVER_TIMEOUT_MS ((int64_t)15 * 60 * 1000)

#define NOTICE_LOST "so its code sessions and files are gone; this ran in a new one."

extern const struct feature scratch_feature;

struct scratch {
    bool handover_failed; /* the agent tells of each file only once, so it takes a whole copy */
};

/* By grant: what the first reply from its next sandbox must say. Absent until it has had one. */
static cJSON *losses;

static struct {
    char *image, *network;
    int64_t memory, millicpus;
} scratch_settings;

static int scratch_expire(struct workspace *workspace, struct error *err);

/* No workspace can be given either name. */
static bool scratch_is(const struct workspace *workspace)
{
    const char *rest = skip_prefix(workspace->record.name, SCRATCH_WORKSPACE);

    return rest && (!*rest || *rest == '@');
}

static struct scratch *scratch_of(const struct workspace *workspace)
{
    return workspace_part(workspace, &scratch_feature);
}

/* Takes no reference. */
static struct workspace *scratch_of_grant(const char *grant)
{
    struct workspace *workspace;

    TAILQ_FOREACH(workspace, &workspaces, entry)
        if (scratch_is(workspace) && workspace->record.state != WORKSPACE_DESTROYED &&
            streq(workspace->record.grant, grant))
            break;
    return workspace;
}

static void note_loss(const struct workspace *workspace, const char *words)
{
    losses = losses ?: cJSON_CreateObject();
    json_set_string(losses, workspace->record.grant, words);
}

static const char *choose_image(void)
{
    const struct backend *backend = backend_named(settings.backend);
    AUTO_JSON cJSON *images = cJSON_CreateArray();
    const cJSON *image;

    if (!scratch_settings.image)
        backend->list_images(images, IGNORE_ERROR); /* the start will report the same failure */
    cJSON_ArrayForEach(image, images)
        if (streq(json_get_string(image, "name"), SANDBOX_IMAGE))
            return SANDBOX_IMAGE;
    return scratch_settings.image ?: settings.image;
}

/* The settings for workstations are limits here too. */
static struct record describe_sandbox(const char *name, const char *image)
{
    struct record record = workspace_default_record(name);

    record_set(&record.image, image);
    record.profile = PROFILE_HARDENED;
    record.kind = KIND_SANDBOX;
    record.network = limits_narrower_network(record.network, scratch_settings.network);
    record.image_pinned = true;
    record.memory = MIN(record.memory, scratch_settings.memory);
    record.millicpus = MIN(record.millicpus, scratch_settings.millicpus);
    return record;
}

static struct record describe_spare(void)
{
    return describe_sandbox(SCRATCH_WORKSPACE, choose_image());
}

static const struct spare_kind spare_kind = {SCRATCH_WORKSPACE, "code", describe_spare, "python"};

static struct workspace *add(const struct principal *principal, const char *image)
{
    AUTO_FREE char *own = xasprintf(SCRATCH_WORKSPACE "@%s", principal->client);
    struct record record = describe_sandbox(*principal->grant ? own : SCRATCH_WORKSPACE, image);

    memcpy(record.grant, principal->grant, sizeof(record.grant));
    struct workspace *workspace = workspace_add_or_take(&record, &spare_kind);
    workspace->idle_ms = settings.session_idle_ms;
    workspace->expire = scratch_expire;
    return workspace;
}

static int scratch_find(const struct principal *principal, bool may_make,
                        struct workspace **workspace, struct error *err)
{
    const char *image = may_make && !scratch_of_grant(principal->grant) ? choose_image() : NULL;

    /* Choosing waits, and another call may have made it meanwhile. */
    struct workspace *found = scratch_of_grant(principal->grant);
    if (principal_check_not_revoked(principal, err) < 0)
        return -EACCES;
    if (!found && !image)
        return error_set(err, ENOENT, "the scratch sandbox is not running; execute_code starts it");
    *workspace = found ? workspace_ref(found) : add(principal, image);
    return 0;
}

/* In place of the notice of its start, a new sandbox says what was lost with the last one. */
static void prepare_call(struct workspace *workspace, cJSON *meta)
{
    if (!scratch_is(workspace))
        return;
    const char *earlier = json_get_string(losses, workspace->record.grant);
    AUTO_JSON cJSON *of_its_start = cJSON_DetachItemFromObjectCaseSensitive(meta, TOOL_NOTICE_KEY);

    if (of_its_start && earlier)
        json_set_string(meta, TOOL_NOTICE_KEY, earlier);
    note_loss(workspace, "The scratch sandbox had ended, " NOTICE_LOST);
    json_set_bool(meta, TOOL_FRESH_KEY, true);
}

static int export_fresh(struct workspace *workspace, struct transfer_report *report,
                        struct error *err)
{
    AUTO_JSON cJSON *fresh = NULL;
    SCOPED_TIMEOUT(HANDOVER_TIMEOUT_MS);

    return link_call(workspace, "berth/output", NULL, &fresh, err)
               ?: handover_export_changes(workspace, fresh, report, err);
}

static void describe(const struct transfer_report *report, struct buf *text)
{
    int64_t unlisted = report->file_count - cJSON_GetArraySize(report->files);
    const cJSON *entry;

    if (report->file_count)
        buf_puts(text, "Handed over to the user:\n");
    cJSON_ArrayForEach(entry, report->files)
        buf_printf(text, "%s\n", json_as_string(entry));
    if (unlisted > 0)
        buf_printf(text, "and %lld more\n", (long long)unlisted);
    cJSON_ArrayForEach(entry, report->skipped)
        buf_printf(text, "Left out %s: %s\n", json_get_string(entry, "path") ?: "",
                   json_get_string(entry, "reason") ?: "");
    unlisted = report->skipped_count - cJSON_GetArraySize(report->skipped);
    if (unlisted > 0)
        buf_printf(text, "and %lld more were left out\n", (long long)unlisted);
}

/* Hands over new files, and adds a block that names them to the reply. */
static void hand_over(struct workspace *workspace, struct mcp_request *request, struct slice result)
{
    if (!scratch_is(workspace) || !slice_is(json_member(result, TOOL_FRESH_KEY), "true"))
        return;

    AUTO_TRANSFER_REPORT struct transfer_report report = {0};
    AUTO_BUF struct buf text = {0};
    struct error err;
    SCOPED_SHIELD(); /* the agent tells of each file only once */

    int r = export_fresh(workspace, &report, &err);
    scratch_of(workspace)->handover_failed |= r < 0;
    describe(&report, &text);
    if (report.file_count && settings.public_url)
        buf_puts(&text, "For a download link, use file_export with workspace_id \"scratch\".\n");
    if (r < 0)
        buf_printf(&text,
                   "Not all of /output was handed over (%s); use file_export with workspace_id "
                   "\"scratch\".",
                   err.message);
    if (text.len)
        content_replace(&request->result, json_member(buf_slice(&request->result), "content"),
                        slice_trim(buf_slice(&text)));
}

static int hand_over_the_rest(struct workspace *workspace, struct error *err)
{
    AUTO_TRANSFER_REPORT struct transfer_report report = {0};

    int r = workspace_join(workspace, err);
    if (r == -ESRCH || r == -ENOENT) /* it has ended, and its files with it */
        return 0;
    if (r == 0 && scratch_of(workspace)->handover_failed) {
        SCOPED_TIMEOUT(WHOLE_HANDOVER_TIMEOUT_MS);
        r = handover_export(workspace, HANDOVER_OUTPUT, NULL, &report, err);
    } else if (r == 0) {
        r = export_fresh(workspace, &report, err);
    }
    scratch_of(workspace)->handover_failed = r < 0;
    return r < 0 ? error_wrap(err, r, "cannot hand over the scratch sandbox's last files") : 0;
}

/* Hands over what is left, and removes the sandbox. If the first fails, it stays. */
static int scratch_expire(struct workspace *workspace, struct error *err)
{
    int r = hand_over_the_rest(workspace, err);

    if (r < 0)
        return r;
    note_loss(workspace, "The scratch sandbox expired after going unused, " NOTICE_LOST);
    return workspace_destroy(workspace, err);
}

static void try_last_handover(struct workspace *workspace)
{
    struct error err;
    SCOPED_TIMEOUT(HANDOVER_TIMEOUT_MS);

    if (hand_over_the_rest(workspace, &err) < 0)
        log_line("%s", err.message);
}

/* Nobody will use it again, so it goes either way. Takes a reference. */
static void remove_sandbox(void *argument)
{
    AUTO_WORKSPACE struct workspace *workspace = argument;
    struct error err;
    SCOPED_SHIELD();
    SCOPED_TIMEOUT(2 * HANDOVER_TIMEOUT_MS);

    try_last_handover(workspace);
    if (workspace->listed && workspace_destroy(workspace, &err) < 0)
        log_line("cannot remove the scratch sandbox: %s", err.message);
}

static void remove_clients(const char *grant)
{
    struct workspace *workspace = scratch_of_grant(grant);

    cJSON_DeleteItemFromObjectCaseSensitive(losses, grant);
    if (workspace)
        background_start(remove_sandbox, workspace_ref(workspace));
}

/* No later controller would know them. */
static void remove_all(void)
{
    AUTO_GROUP struct fiber_group removals = {0};
    struct workspace *workspace;

    TAILQ_FOREACH(workspace, &workspaces, entry)
        if (scratch_is(workspace) && workspace->record.state != WORKSPACE_DESTROYED)
            fiber_start(&removals, remove_sandbox, workspace_ref(workspace));
    fiber_group_wait(&removals, 0);
}

/* clang-format off */
static const struct setting scratch_table[] = {
    {"BERTH_SCRATCH_IMAGE", SETTING_TEXT, &scratch_settings.image,
     .help = "the scratch sandbox's image; by default berth-sandbox if built, else BERTH_IMAGE"},
    {"BERTH_SCRATCH_NETWORK", SETTING_TEXT, &scratch_settings.network, "none",
     "the scratch sandbox's network", .choices = network_names},
    {"BERTH_SCRATCH_MEMORY", SETTING_SIZE, &scratch_settings.memory, "512m",
     "its memory, which also holds its files", .min = 64 * MIB},
    {"BERTH_SCRATCH_CPUS", SETTING_CPUS, &scratch_settings.millicpus, "0.5", "its CPUs", .min = 10},
    {0},
};
/* clang-format on */

const struct feature scratch_feature = {
    .name = "scratch",
    .settings = scratch_table,
    .sandbox = &(const struct named_sandbox){SCRATCH_WORKSPACE, "code", scratch_find},
    .spare_kind = &spare_kind,
    .part_size = sizeof(struct scratch),
    .stopping = remove_all,
    .revoked = remove_clients,
    .calling = prepare_call,
    .called = hand_over,
};
