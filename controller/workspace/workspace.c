#include "controller/workspace/workspace.h"

#include "controller/audit/audit.h"
#include "controller/base/settings.h"
#include "controller/workspace/index.h"
#include "lib/base/log.h"

#include <assert.h>
#include <ctype.h>

#define UUID_LEN 36
#define NAMES_SHOWN_MAX 1024

struct workspace_list workspaces = TAILQ_HEAD_INITIALIZER(workspaces);

static struct workspace *enlist(const struct record *record, enum stage stage)
{
    struct workspace *workspace = NEW(struct workspace);

    record_assign((struct record *)&workspace->record, record);
    workspace->backend = backend_named(record->backend);
    workspace->stage = stage;
    workspace->last_used = now_ms();
    workspace->listed = true;
    for (size_t i = 0; features[i]; i++)
        workspace->parts[i] = features[i]->part_size ? xcalloc(1, features[i]->part_size) : NULL;
    TAILQ_INSERT_TAIL(&workspaces, workspace, entry);
    index_add(workspace);
    return workspace;
}

void *workspace_part(const struct workspace *workspace, const struct feature *feature)
{
    size_t i = 0;

    while (features[i] != feature)
        i++;
    return workspace->parts[i];
}

int workspace_update(struct workspace *workspace, const struct record *next, struct error *err)
{
    bool is_made = workspace->stage != STAGE_PLANNED || next->state == WORKSPACE_RUNNING;

    assert(workspace->lock.held);
    int r = is_made && next->kind != KIND_SANDBOX ? record_save(next, err) : 0;
    if (r < 0)
        return r;
    bool is_renamed =
        !streq(workspace->record.name, next->name) || !streq(workspace->record.id, next->id);
    record_assign((struct record *)&workspace->record, next);
    if (is_renamed && workspace->listed) {
        index_remove(workspace);
        index_add(workspace);
    }
    if (is_made)
        workspace->stage = MAX(workspace->stage, STAGE_FIRST_START);
    return 0;
}

static void load_one(const struct record *record)
{
    if (backend_named(record->backend))
        enlist(record, record->filling ? STAGE_FIRST_START : STAGE_ESTABLISHED);
    else
        log_line("leaving %s alone: this Berth has no \"%s\" back end", record->name,
                 record->backend);
}

int workspaces_load(struct error *err)
{
    return record_load_all(load_one, err);
}

void workspaces_unload(void)
{
    while (!TAILQ_EMPTY(&workspaces)) {
        AUTO_WORKSPACE struct workspace *workspace = workspace_ref(TAILQ_FIRST(&workspaces));

        workspace_unlist(workspace);
    }
}

struct workspace **workspaces_hold_all(void)
{
    struct workspace *workspace;
    size_t count = 0;

    TAILQ_FOREACH(workspace, &workspaces, entry)
        count++;
    struct workspace **held = xcalloc(count + 1, sizeof(void *));
    count = 0;
    TAILQ_FOREACH(workspace, &workspaces, entry)
        held[count++] = workspace_ref(workspace);
    return held;
}

void workspace_let_go(struct workspace *workspace)
{
    if (--workspace->users || workspace->listed)
        return;
    for (size_t i = 0; features[i]; i++) {
        if (features[i]->free_part)
            features[i]->free_part(workspace->parts[i]);
        free(workspace->parts[i]);
    }
    record_free((struct record *)&workspace->record);
    cJSON_Delete(workspace->arguments);
    free(workspace->notice);
    free(workspace);
}

void workspaces_release(struct workspace **held)
{
    for (size_t i = 0; held && held[i]; i++)
        workspace_let_go(held[i]);
    free(held);
}

struct workspace *workspace_ref(struct workspace *workspace)
{
    workspace->users++;
    return workspace;
}

void workspace_unref(struct workspace *workspace)
{
    if (!workspace)
        return;
    workspace->last_used = now_ms();
    workspace_let_go(workspace);
}

/* Job ids are routed by the start of a workspace's id, so no two may start alike. */
static char *new_id(void)
{
    char hex[33];

    do
        random_hex(hex, sizeof(hex));
    while (workspace_by_prefix(hex));
    return xasprintf("%.8s-%.4s-4%.3s-%c%.3s-%.12s", hex, hex + 8, hex + 13, "89ab"[hex[16] & 3],
                     hex + 17, hex + 20);
}

struct record workspace_default_record(const char *name)
{
    int64_t now = wall_ms();

    return (struct record){.id = new_id(),
                           .name = xstrdup(name),
                           .backend = xstrdup(settings.backend),
                           .generation = 1,
                           .image = xstrdup(settings.image),
                           .profile = record_choice(profile_names, settings.profile, 0),
                           .network = record_choice(network_names, settings.network, 0),
                           .runtime = xstrdup(settings.runtime),
                           .memory = settings.memory,
                           .millicpus = settings.millicpus,
                           .storage_driver = xstrdup(settings.storage_driver),
                           .created_at = now,
                           .updated_at = now};
}

struct workspace *workspace_add(struct record *record)
{
    AUTO_RECORD struct record taken = TAKE_VALUE(*record, (struct record){0});

    return workspace_ref(enlist(&taken, STAGE_PLANNED));
}

struct workspace *workspace_add_or_take(struct record *record, const struct spare_kind *kind)
{
    struct workspace *spare = NULL;

    FOR_EACH_FEATURE(feature)
        if (!spare && feature->take_spare)
            spare = feature->take_spare(record, kind);
    if (spare)
        record_free(record);
    return spare ?: workspace_add(record);
}

void workspace_rename_spare(struct workspace *spare, const struct record *wanted)
{
    struct record *record = (struct record *)&spare->record;

    assert(spare->lock.held && record_is_spare(record));
    record_set(&record->name, wanted->name);
    memcpy(record->grant, wanted->grant, sizeof(record->grant));
    record->created_at = record->updated_at = wanted->created_at;
    spare->stage = STAGE_FIRST_START;
    TAILQ_REMOVE(&workspaces, spare, entry);
    TAILQ_INSERT_TAIL(&workspaces, spare, entry);
    index_remove(spare);
    index_add(spare);
}

void workspace_unlist(struct workspace *workspace)
{
    if (TAKE_VALUE(workspace->listed, false)) {
        TAILQ_REMOVE(&workspaces, workspace, entry);
        index_remove(workspace);
    }
    link_close(workspace);
}

bool workspace_is_uuid(const char *text)
{
    return strlen(text) == UUID_LEN && strspn(text, "0123456789abcdef-") == UUID_LEN;
}

static bool fits_in_name(char c, size_t position)
{
    return isalnum((unsigned char)c) || (position && c && strchr("._-", c));
}

char *workspace_name_from(const char *words)
{
    AUTO_BUF struct buf name = BUF_LIMITED(WORKSPACE_NAME_MAX);

    for (const char *c = words; *c; c++)
        if (fits_in_name(*c, name.len) || (name.len && !slice_ends_with(buf_slice(&name), "-")))
            buf_putc(&name, (char)(fits_in_name(*c, name.len) ? *c : '-'));
    return name.len ? xstrdup(buf_string(&name)) : NULL;
}

char *workspace_suggest_name(const cJSON *arguments)
{
    char *name = NULL;

    FOR_EACH_FEATURE(feature)
        if (!name && feature->suggest_name)
            name = feature->suggest_name(arguments);
    return name;
}

const struct named_sandbox *workspace_named_sandbox(const char *name, const char *group)
{
    FOR_EACH_FEATURE(feature) {
        const struct named_sandbox *sandbox = feature->sandbox;

        if (sandbox && (name ? strcasecmp(name, sandbox->name) == 0 : streq(group, sandbox->group)))
            return sandbox;
    }
    return NULL;
}

int workspace_check_name_is_free(const char *name, struct error *err)
{
    if (workspace_find(name))
        return error_set(err, EEXIST, "another workspace is called %s; choose a name with --name",
                         name);
    return 0;
}

int workspace_refuse_different(const struct workspace *existing, const char *argument,
                               struct error *err)
{
    return error_set(err, EEXIST,
                     "the workspace %s exists with a different %s; leave that out to use it as "
                     "it is, or choose another name",
                     existing->record.name, argument);
}

int workspace_check_name(const char *name, struct error *err)
{
    size_t len = 0;

    while (fits_in_name(name[len], len))
        len++;
    if (len == 0 || name[len] || len > WORKSPACE_NAME_MAX)
        return error_set(err, EINVAL,
                         "\"%.*s\" cannot name a workspace; use up to %d letters, digits, dots, "
                         "dashes and underscores, starting with a letter or digit",
                         SLICE_ARG(slice_of(name)), WORKSPACE_NAME_MAX);
    if (workspace_named_sandbox(name, NULL) || workspace_is_uuid(name))
        return error_set(err, EINVAL, "the name \"%s\" is reserved; choose another", name);
    return 0;
}

bool workspace_is_kept(const struct workspace *workspace)
{
    const struct record *record = &workspace->record;

    return record->state != WORKSPACE_DESTROYED && record->kind != KIND_SANDBOX &&
           !strchr(record->name, HIDDEN_MARK);
}

/* Returns how many there are, with their names in `names` and the last in *last. */
static size_t survey(const struct principal *principal, struct buf *names, struct workspace **last)
{
    struct workspace *workspace;
    size_t count = 0;

    TAILQ_FOREACH(workspace, &workspaces, entry) {
        if (!workspace_is_kept(workspace) ||
            !principal_sees_workspace(principal, &workspace->record))
            continue;
        buf_printf(names, "%s%s", count++ ? ", " : "", workspace->record.name);
        *last = workspace;
    }
    return count;
}

static int add_default(const char *name, struct workspace **workspace, struct error *err)
{
    int r = workspace_check_name(name, err);

    if (r == 0) {
        struct record record = workspace_default_record(name);
        *workspace = workspace_add_or_take(&record, NULL);
    }
    return r;
}

/* A workspace that the principal does not see is answered like one that does not exist. */
static int resolve_named(const struct principal *principal, const char *id_or_name, bool may_make,
                         struct workspace **workspace, struct error *err)
{
    AUTO_BUF struct buf names = BUF_LIMITED(NAMES_SHOWN_MAX);
    const struct named_sandbox *sandbox = workspace_named_sandbox(id_or_name, NULL);
    struct workspace *found = workspace_find(id_or_name);

    if (sandbox && principal_has_sandboxes(principal))
        return sandbox->find(principal, may_make, workspace, err);
    if (found && principal_sees_workspace(principal, &found->record)) {
        *workspace = workspace_ref(found);
        return 0;
    }
    if (!*principal->confined_to) {
        size_t count = survey(principal, &names, &found);
        return error_set(
            err, ENOENT, "there is no workspace \"%.*s\"; %s%s", SLICE_ARG(slice_of(id_or_name)),
            count ? "choose from: " : "make it with workspace_create", buf_string(&names));
    }
    if (found || !principal_is_given(principal, slice_of(id_or_name)))
        return principal_refuse_workspace(principal, err);
    return may_make ? add_default(id_or_name, workspace, err)
                    : error_set(err, ENOENT, "the workspace %s does not exist", id_or_name);
}

int workspace_resolve(const struct principal *principal, const char *id_or_name,
                      enum workspace_default fallback, struct workspace **workspace,
                      struct error *err)
{
    AUTO_BUF struct buf names = BUF_LIMITED(NAMES_SHOWN_MAX);
    bool may_make = fallback == WORKSPACE_MAKE_DEFAULT && !principal->read_only;
    const char *named = id_or_name ?: principal_only_workspace(principal);
    struct workspace *found = NULL;

    if (named)
        return resolve_named(principal, named, may_make, workspace, err);

    size_t count = survey(principal, &names, &found);
    if (count > 1)
        return error_set(err, EINVAL, "there are %zu workspaces, so pass workspace_id: %s%s", count,
                         buf_string(&names), names.overflowed ? ", ... (see workspace_list)" : "");
    if (!found && *principal->confined_to)
        return error_set(err, EINVAL, "pass workspace_id, which is one of: %s",
                         principal->confined_to);
    if (!found && !may_make)
        return error_set(err, ENOENT, "there is no workspace yet; make one with workspace_create");
    if (!found)
        return add_default(DEFAULT_WORKSPACE, workspace, err);
    *workspace = workspace_ref(found);
    return 0;
}

int workspace_of_call(const struct call *call, enum workspace_default fallback,
                      struct workspace **workspace, struct error *err)
{
    int r = workspace_resolve(principal_of(call->request), arg_string(call, "workspace_id"),
                              fallback, workspace, err);

    if (r == 0)
        audit_started(call->request, &(*workspace)->record);
    return r;
}
