/* The controller's half of `berth workspace load`. It reads the manifest, and passes the rest on.
 */
#include "controller/audit/audit.h"
#include "controller/features/fork/copier.h"
#include "controller/features/fork/copy.h"
#include "controller/features/fork/fork.h"
#include "controller/features/fork/image.h"
#include "controller/workspace/lifecycle.h"
#include "controller/workspace/status.h"
#include "controller/workspace/systems.h"
#include "lib/protocol/outer.h"

struct load {
    struct stream *client;
    const struct manifest *manifest;
    bool is_fresh;
};

/* copy_begin lowers all this to the owner's limits. */
static struct record derive(const struct record *planned, const struct manifest *manifest,
                            cJSON *notes)
{
    struct record record = record_copy(planned);

    record.profile = manifest->profile;
    record.network = manifest->network;
    record.memory = manifest->memory;
    record.millicpus = manifest->millicpus;
    record_set(&record.storage_driver, manifest->storage_driver ?: record.storage_driver);
    record.system = manifest->has_system ? copy_name_system(&record) : NULL;
    if (manifest->has_system && !record.system)
        json_append_string(notes, "The settings here let it have no system of its own, so what was "
                                  "installed is left in the archive.");
    return record;
}

static int unpack(const struct record *record, const struct load *load, bool with_image,
                  const struct rpc_progress *progress, cJSON **result, struct error *err)
{
    const char *architecture = load->manifest->architecture;
    AUTO_COPIER struct copier copier = {0};

    int r = copier_start(&copier, &(struct copier_request){.to = record, with_image}, err);
    if (r == 0 && record->system && !load->is_fresh && !streq(copier.architecture, architecture))
        return error_set(err, ENOEXEC,
                         "its system is for %s, and this machine is %s; `--fresh-system` loads its "
                         "files onto a fresh one",
                         architecture, copier.architecture);
    return r
               ?: copier_run(&copier, load->client, &(struct copier_listener){.progress = progress},
                             result, err);
}

static int set_system_aside(struct workspace *workspace, cJSON *notes, struct error *err)
{
    AUTO_RECORD struct record next = record_copy(&workspace->record);

    cJSON_AddItemToArray(notes, json_format("The archive's system is set aside until it is pruned: "
                                            "its files are in " OUTER_OLD_SYSTEMS "/%s, read-only.",
                                            next.system));
    systems_set_aside(&next);
    record_set(&next.image_id, workspace->record.image_id);
    systems_name(&next);
    return workspace_update(workspace, &next, err);
}

static int fill(struct workspace *workspace, const struct rpc_progress *progress, struct error *err)
{
    struct copy *copy = copy_of(workspace);
    const struct load *load = TAKE_PTR(copy->load);
    const struct image_search search = {load->manifest, load->is_fresh, progress, copy->notes};
    AUTO_RECORD struct record next = derive(&workspace->record, load->manifest, copy->notes);
    AUTO_JSON cJSON *result = NULL;

    int with_image = image_choose(&next, &search, err);
    int r = MIN(with_image, 0) ?: copy_begin(workspace, &next, err);
    r = r ?: unpack(&workspace->record, load, with_image, progress, &result, err);
    if (r == 0 && load->is_fresh && next.system)
        r = set_system_aside(workspace, copy->notes, err);
    return r ?: copy_finish(workspace, load->manifest->traits, result, err);
}

static void send_progress(const char *message, void *client)
{
    copier_send(client, COPIER_PROGRESS, slice_of(message));
}

/* Sets *workspace even if that then fails. It starts in this fiber, whose stream it reads. */
static int run(const cJSON *params, struct stream *client, struct workspace **workspace,
               struct error *err)
{
    AUTO_MANIFEST struct manifest manifest = {0};
    struct load load = {client, &manifest, json_get_bool(params, "fresh_system", false)};

    int r = manifest_read(client, &manifest, err);
    const char *name = json_get_string(params, "name") ?: manifest.name;
    if (r < 0 ||
        (r = workspace_check_name(name, err) ?: workspace_check_name_is_free(name, err)) < 0)
        return r;

    struct record record = workspace_default_record(name);
    *workspace = workspace_add(&record);
    *copy_of(*workspace) = (struct copy){.fill = fill, .load = &load};
    r = workspace_start(*workspace, &(struct rpc_progress){send_progress, client}, err);
    copy_of(*workspace)->fill = NULL;
    free(TAKE_PTR((*workspace)->notice));
    return r;
}

/* Not all of its status, which need not fit in a frame. */
static cJSON *describe(struct workspace *workspace)
{
    AUTO_JSON cJSON *status = cJSON_CreateObject();

    status_describe(workspace, status);
    cJSON *result = JSON_OF({"workspace", cJSON_Duplicate(json_get(status, "workspace"), true)});
    copy_tell_notes(workspace, VIEW_CREATION, result);
    return result;
}

int load_handle(struct mcp_request *request, struct error *err)
{
    AUTO_WORKSPACE struct workspace *workspace = NULL;
    AUTO_JSON cJSON *params = NULL;
    struct audit_event event = {principal_of(request)->via, "admin_load",
                                .arguments = request->params, .started_at = wall_ms()};
    struct stream *client = NULL;

    int r = json_parse(request->params, &params, err) ?: mcp_accept(request, &client, err);
    if (r < 0)
        return r;

    r = run(params, client, &workspace, err);
    event.workspace = workspace ? &workspace->record : NULL;
    event.error = r < 0 ? err->message : NULL;
    audit_record(&event);

    AUTO_JSON cJSON *result = r == 0 && workspace ? describe(workspace) : NULL;
    copier_send_outcome(client, r, result, err);
    return 0;
}
