/* workspace_create with fork_of, and the feature's descriptor. */
#include "controller/features/fork/fork.h"

#include "controller/base/settings.h"
#include "controller/features/fork/copy.h"
#include "controller/features/fork/source.h"
#include "controller/workspace/limits.h"

#define NAME_ENDING "-fork"

/* Any other could replace what is copied, or grant what the source lacks. */
#define FORK_ARGUMENTS "name,fork_of,profile,network,memory,cpus"

static char *suggest_name(const cJSON *arguments)
{
    const char *given = json_get_string(arguments, "fork_of");
    const struct workspace *source = given ? workspace_find(given) : NULL;

    if (!given)
        return NULL;
    return xasprintf("%.*s" NAME_ENDING, WORKSPACE_NAME_MAX - (int)strlen(NAME_ENDING),
                     source && workspace_is_kept(source) ? source->record.name : "a");
}

static int check_no_more(const struct record *fork, const struct record *source, struct error *err)
{
    const struct {
        const char *name;
        bool is_more;
    } rights[] = {
        {"profile", fork->profile == PROFILE_PRIVILEGED ||
                        (source->profile == PROFILE_HARDENED && fork->profile != PROFILE_HARDENED)},
        {"network", fork->network != source->network && fork->network != NETWORK_NONE &&
                        source->network != NETWORK_BRIDGE},
        {"memory", fork->memory > source->memory},
        {"cpus", fork->millicpus > source->millicpus},
    };

    for (size_t i = 0; i < ARRAY_SIZE(rights); i++)
        if (rights[i].is_more)
            return error_set(err, EPERM,
                             "%s: a fork gets no more than %s has, and is never privileged; leave "
                             "that out, or ask for less",
                             rights[i].name, source->name);
    return 0;
}

/* Gives the fork what its source has, or the less that was asked for. */
static int derive(struct record *fork, const struct record *source, const cJSON *asked,
                  struct error *err)
{
    if (!streq(fork->backend, source->backend))
        return error_set(err, EXDEV,
                         "%s is on the back end %s; the owner can move it with `berth workspace "
                         "save` and `load`",
                         source->name, source->backend);
    record_set(&fork->image, source->image);
    record_set(&fork->image_id, source->image_id);
    record_set(&fork->storage_driver, source->storage_driver);
    fork->image_pinned = source->image_pinned;
    fork->image_is_saved = source->image_is_saved;
    fork->profile = source->profile == PROFILE_PRIVILEGED ? PROFILE_WORKSTATION : source->profile;
    fork->network = source->network;
    fork->memory = source->memory;
    fork->millicpus = source->millicpus;

    int r = source->image_pinned ? limits_check_image(source->image, err) : 0;
    return r ?: limits_apply(fork, asked, err) ?: check_no_more(fork, source, err);
}

static int check_arguments(const cJSON *arguments, struct error *err)
{
    const cJSON *argument;

    cJSON_ArrayForEach(argument, arguments)
        if (!settings_list_has(FORK_ARGUMENTS, argument->string))
            return error_set(err, EINVAL,
                             "%s does not go with fork_of, since a fork is a copy; leave one out",
                             argument->string);
    return 0;
}

static int plan(cJSON *arguments, const struct workspace *existing,
                const struct principal *principal, struct error *err)
{
    const char *given = json_get_string(arguments, "fork_of");
    AUTO_WORKSPACE struct workspace *source = NULL;

    if (!given)
        return 0;
    int r = check_arguments(arguments, err)
                ?: workspace_resolve(principal, given, WORKSPACE_MUST_EXIST, &source, err);
    if (r != 0)
        return r;
    if (existing)
        return streq(copy_of(existing)->source_id
                         ?: json_get_string(existing->arguments, "fork_of"),
                     source->record.id)
                   ? 0
                   : workspace_refuse_different(existing, "fork_of", err);

    AUTO_RECORD struct record fork = workspace_default_record(DEFAULT_WORKSPACE);
    json_set_string(arguments, "fork_of", source->record.id);
    return source_check(source, err) ?: derive(&fork, &source->record, arguments, err);
}

static int let_source_go(void *source, struct error *err)
{
    return source_let_go(source, err);
}

static int copy_files(const struct record *fork, struct source *source,
                      const struct rpc_progress *progress, cJSON **result, struct error *err)
{
    AUTO_COPIER struct copier copier = {0};
    const struct copier_request request = {&source->record, fork,
                                           .with_image = source->is_own_layer && fork->system};
    const struct copier_listener listener = {progress, .source_read = let_source_go,
                                             .context = source};

    int r = copier_start(&copier, &request, err) ?: source_pause(source, err);
    if (r == 0 && request.with_image)
        r = source_export_root(source, err);
    return r ?: copier_run(&copier, source->root, &listener, result, err);
}

int fork_fill(struct workspace *workspace, const struct rpc_progress *progress, struct error *err)
{
    struct copy *copy = copy_of(workspace);
    struct workspace *found = workspace_find(copy->source_id);
    AUTO_RECORD struct record fork = record_copy(&workspace->record);
    AUTO_SOURCE struct source source = {0};
    AUTO_JSON cJSON *result = NULL;

    if (!found)
        return error_set(err, ENOENT, "its source has been destroyed");
    int r = source_open(&source, found, copy->notes, err)
                ?: derive(&fork, &source.record, copy->asked, err);
    if (r < 0)
        return r;

    bool has_system = source.record.system || source.is_own_layer;
    fork.system = has_system ? copy_name_system(&fork) : NULL;
    if (has_system && !fork.system)
        json_append_string(copy->notes, "The owner's settings let it have no system of its own, so "
                                        "what was installed is not copied.");
    json_append_string(copy->notes, "Its source's running jobs, exposed ports, network allowances, "
                                    "secrets and MCP servers are not copied.");
    r = copy_begin(workspace, &fork, err);
    r = r ?: copy_files(&workspace->record, &source, progress, &result, err);
    return r ?: copy_finish(workspace, source.traits, result, err);
}

const struct feature fork_feature = {
    .name = "fork",
    .workspace_verbs = CLI_VERBS(&save_verb, &load_verb),
    .owner_methods = METHODS({SAVE_METHOD, save_handle, MCP_TAKES_STREAM},
                             {LOAD_METHOD, load_handle, MCP_TAKES_STREAM}),
    .migrations = MIGRATIONS("CREATE TABLE copies (workspace_id TEXT PRIMARY KEY, source_id TEXT)"),
    .part_size = sizeof(struct copy),
    .free_part = copy_free,
    .start = copy_load_all,
    .create_params = PARAMS({"fork_of", PARAM_STRING, .routing = true,
                             .description = "A workspace to copy whole: files, system, Docker."}),
    .create_options = CLI_OPTIONS({"fork-of", "WORKSPACE", "make it a copy of this one, whole", 0}),
    .suggest_name = suggest_name,
    .plan = plan,
    .created = copy_created,
    .starting = copy_starting,
    .pruned = copy_pruned,
    .describe = copy_tell_notes,
};
