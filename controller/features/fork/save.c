/* The controller's half of `berth workspace save`. It passes the archive on, and stores nothing. */
#include "controller/audit/audit.h"
#include "controller/features/fork/fork.h"
#include "controller/features/fork/manifest.h"
#include "controller/features/fork/source.h"

/* A reader that stalls, such as a command that was suspended, must not keep the source paused. */
#define STALL_MAX_MS (60 * 1000)

struct save {
    struct source source;
    struct stream *client;
    bool with_logins, with_image;
    cJSON *notes;
};

static int send_data(void *context, struct slice bytes, struct error *err)
{
    struct save *save = context;
    SCOPED_TIMEOUT(save->source.held ? STALL_MAX_MS : -1);
    int r = 0;

    for (; r == 0 && bytes.len; bytes = slice_skip(bytes, COPIER_FRAME_MAX))
        r = copier_send(save->client, COPIER_DATA, slice_head(bytes, COPIER_FRAME_MAX));
    return r < 0 ? error_sys(err, r, "the archive is not being read") : 0;
}

static int let_source_go(void *context, struct error *err)
{
    struct source *source = &((struct save *)context)->source;

    return source->is_own_layer ? 0 : source_let_go(source, err);
}

/* A system with an image of its own fits no image that an engine has. */
static int send_manifest(struct save *save, const struct copier *copier, struct error *err)
{
    const struct source *source = &save->source;
    const struct record *record = &source->record;
    AUTO_JSON cJSON *ids = cJSON_CreateArray();
    AUTO_BUF struct buf member = {0};
    const struct manifest manifest = {
        .name = record->name,
        .architecture = copier->architecture,
        .storage_driver = record->storage_driver,
        .profile = record->profile,
        .network = record->network,
        .memory = record->memory,
        .millicpus = record->millicpus,
        .image = record->image,
        .image_is_default = !record->image_pinned,
        .image_ids = ids,
        .has_system = record->system || source->is_own_layer,
        .has_image = save->with_image || copier->has_image,
        .traits = source->traits,
    };

    if (record->image_id && !source->is_own_layer && !copier->has_image &&
        copier->backend->identify_image(record, NULL, ids, IGNORE_ERROR) < 0)
        json_append_string(ids, record->image_id);
    if (!manifest.has_image)
        cJSON_AddItemToArray(
            save->notes,
            json_format("The image is not in the archive: the other machine must "
                        "have %s, or be able to pull it.",
                        manifest.has_system ? record->image_id ?: record->image : record->image));
    return manifest_write(&manifest, &member, err) ?: send_data(save, buf_slice(&member), err);
}

static int export_image(struct source *source, struct error *err)
{
    int r = source_export_root(source, err);

    if (r < 0 && !source->is_own_layer)
        return error_wrap(err, r, "cannot read its image, which --without-image leaves out");
    return r;
}

static int pack(struct save *save, cJSON **result, struct error *err)
{
    struct source *source = &save->source;
    const struct record *record = &source->record;
    const struct copier_listener listener = {NULL, send_data, let_source_go, save};
    AUTO_COPIER struct copier copier = {0};

    save->with_image =
        source->is_own_layer || (save->with_image && record->system && record->image_id &&
                                 source->workspace->backend->export_root);
    int r = copier_start(
        &copier, &(struct copier_request){record, NULL, save->with_image, save->with_logins}, err);
    r = r ?: send_manifest(save, &copier, err) ?: source_pause(source, err);
    if (r == 0 && save->with_image && !copier.has_image)
        r = export_image(source, err);
    r = r ?: copier_run(&copier, source->root, &listener, result, err);
    return r ?: source_let_go(source, err);
}

static int run(struct workspace *workspace, const cJSON *params, struct stream *client,
               cJSON **result, struct error *err)
{
    AUTO_JSON cJSON *notes = cJSON_CreateArray();
    struct save save = {.client = client,
                        .with_logins = json_get_bool(params, "with_logins", false),
                        .with_image = !json_get_bool(params, "without_image", false),
                        .notes = notes};

    int r = source_open(&save.source, workspace, notes, err) ?: pack(&save, result, err);
    source_close(&save.source);
    if (r < 0)
        return error_wrap(err, r, "cannot save %s", workspace->record.name);
    json_set_string(*result, "workspace", workspace->record.name);
    json_set(*result, "notes", TAKE_PTR(notes));
    return 0;
}

int save_handle(struct mcp_request *request, struct error *err)
{
    const struct principal *principal = principal_of(request);
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    AUTO_JSON cJSON *params = NULL, *result = NULL;
    struct audit_event event = {principal->via, "admin_save", .arguments = request->params,
                                .started_at = wall_ms()};
    struct stream *client;

    int r = json_parse(request->params, &params, err);
    r = r
            ?: workspace_resolve(principal, json_get_string(params, "workspace"),
                                 WORKSPACE_MUST_EXIST, &workspace, err);
    if (r != 0 || (r = mcp_accept(request, &client, err)) < 0)
        return r;

    r = run(workspace, params, client, &result, err);
    event.workspace = &workspace->record;
    event.error = r < 0 ? err->message : NULL;
    audit_record(&event);
    copier_send_outcome(client, r, result, err);
    return 0;
}
