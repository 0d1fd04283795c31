#include "controller/workspace/workspace.h"

#include "controller/audit/audit.h"
#include "controller/base/settings.h"
#include "controller/features/scratch/scratch.h"
#include "lib/base/log.h"

#include <ctype.h>

#define UUID_LEN 36
#define NAMES_SHOWN_MAX 1024

struct workspace_list workspaces = TAILQ_HEAD_INITIALIZER(workspaces);

static struct workspace *enlist(struct record *record)
{
    struct workspace *workspace = NEW(struct workspace);

    workspace->record = TAKE_VALUE(*record, (struct record){0});
    workspace->backend = backend_named(workspace->record.backend);
    workspace->last_used = now_ms();
    workspace->listed = true;
    TAILQ_INSERT_TAIL(&workspaces, workspace, entry);
    return workspace;
}

static void load_one(struct record *record)
{
    if (backend_named(record->backend)) {
        struct workspace *workspace = enlist(record);

        workspace->untried = workspace->begun = workspace->record.cloning;
        return;
    }
    log_line("leaving %s alone: this Berth has no \"%s\" back end", record->name, record->backend);
    record_free(record);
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

static void let_go(struct workspace *workspace)
{
    if (--workspace->users || workspace->listed)
        return;
    record_free(&workspace->record);
    free(workspace->notice);
    free(workspace);
}

void workspaces_release(struct workspace **held)
{
    for (size_t i = 0; held && held[i]; i++)
        let_go(held[i]);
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
    let_go(workspace);
}

/* Job ids are routed by the start of a workspace's id, so no two may start alike. */
static char *new_id(void)
{
    const struct workspace *other;
    char hex[33];

    do {
        random_hex(hex, sizeof(hex));
        TAILQ_FOREACH(other, &workspaces, entry)
            if (strncmp(other->record.id, hex, JOB_PREFIX_LEN) == 0)
                break;
    } while (other);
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
                           .profile = xstrdup(settings.profile),
                           .network = xstrdup(settings.network),
                           .runtime = xstrdup(settings.runtime),
                           .memory = settings.memory,
                           .millicpus = settings.millicpus,
                           .storage_driver = xstrdup(settings.storage_driver),
                           .static_mcp = xstrdup(settings.static_mcp),
                           .created_at = now,
                           .updated_at = now};
}

struct workspace *workspace_add(struct record *record)
{
    struct workspace *workspace = enlist(record);

    workspace->untried = true;
    return workspace_ref(workspace);
}

void workspace_unlist(struct workspace *workspace)
{
    if (TAKE_VALUE(workspace->listed, false))
        TAILQ_REMOVE(&workspaces, workspace, entry);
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

char *workspace_name_for_repository(const char *url, const char *branch)
{
    AUTO_BUF struct buf name = BUF_LIMITED(WORKSPACE_NAME_MAX);
    struct slice rest = slice_of(url), part, last = SLICE_NONE;

    while (slice_split(&rest, '/', &part))
        last = part.len ? part : last;
    if (slice_ends_with(last, ".git"))
        last.len -= strlen(".git");

    AUTO_FREE char *words = xasprintf("%.*s%s%s", SLICE_ARG(last), branch ? "-" : "", branch ?: "");
    for (const char *c = words; *c; c++)
        if (fits_in_name(*c, name.len) || (name.len && !slice_ends_with(buf_slice(&name), "-")))
            buf_putc(&name, (char)(fits_in_name(*c, name.len) ? *c : '-'));
    return xstrdup(name.len ? buf_string(&name) : "repository");
}

int workspace_check_name_is_free(const char *name, struct error *err)
{
    if (workspace_find(name))
        return error_set(err, EEXIST, "another workspace is called %s; choose a name with --name",
                         name);
    return 0;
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
    if (strcasecmp(name, SCRATCH_WORKSPACE) == 0 || workspace_is_uuid(name))
        return error_set(err, EINVAL, "the name \"%s\" is reserved; choose another", name);
    return 0;
}

bool workspace_is_kept(const struct workspace *workspace)
{
    const struct record *record = &workspace->record;

    return record->state != WORKSPACE_DESTROYED && !record_is_sandbox(record) &&
           !streq(record->name, TRIAL_WORKSPACE);
}

bool workspace_answers_to(const struct workspace *workspace, const char *id_or_name)
{
    return strcasecmp(workspace->record.name, id_or_name) == 0 ||
           strcasecmp(workspace->record.id, id_or_name) == 0;
}

bool workspace_is_visible_to(const struct workspace *workspace, const struct principal *caller)
{
    return !*caller->confined_to || workspace_answers_to(workspace, caller->confined_to);
}

struct workspace *workspace_find(const char *id_or_name)
{
    struct workspace *workspace;

    TAILQ_FOREACH(workspace, &workspaces, entry)
        if (workspace->record.state != WORKSPACE_DESTROYED &&
            workspace_answers_to(workspace, id_or_name))
            return workspace;
    return NULL;
}

/* Returns how many there are, with their names in `names` and the last in *last. */
static size_t survey(struct buf *names, struct workspace **last)
{
    struct workspace *workspace;
    size_t count = 0;

    TAILQ_FOREACH(workspace, &workspaces, entry) {
        if (!workspace_is_kept(workspace))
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
        *workspace = workspace_add(&record);
    }
    return r;
}

static int resolve_confined(const struct principal *caller, const char *id_or_name,
                            enum workspace_default fallback, struct workspace **workspace,
                            struct error *err)
{
    struct workspace *own = workspace_find(caller->confined_to);

    if (id_or_name && !streq(id_or_name, caller->confined_to) &&
        !(own && workspace_answers_to(own, id_or_name)))
        return error_set(err, EPERM, "this client may use only the workspace %s",
                         caller->confined_to);
    if (!own && fallback == WORKSPACE_MUST_EXIST)
        return error_set(err, ENOENT, "the workspace %s does not exist", caller->confined_to);
    if (!own)
        return add_default(caller->confined_to, workspace, err);
    *workspace = workspace_ref(own);
    return 0;
}

int workspace_resolve(const struct principal *caller, const char *id_or_name,
                      enum workspace_default fallback, struct workspace **workspace,
                      struct error *err)
{
    AUTO_BUF struct buf names = BUF_LIMITED(NAMES_SHOWN_MAX);

    if (*caller->confined_to)
        return resolve_confined(caller, id_or_name, fallback, workspace, err);
    if (id_or_name && strcasecmp(id_or_name, SCRATCH_WORKSPACE) == 0)
        return scratch_resolve(fallback, workspace, err);

    struct workspace *found = id_or_name ? workspace_find(id_or_name) : NULL;
    size_t count = found ? 1 : survey(&names, &found);
    if (id_or_name && !(found && workspace_answers_to(found, id_or_name)))
        return error_set(
            err, ENOENT, "there is no workspace \"%.*s\"; %s%s", SLICE_ARG(slice_of(id_or_name)),
            count ? "choose from: " : "make it with workspace_create", buf_string(&names));
    if (count > 1)
        return error_set(err, EINVAL, "there are %zu workspaces, so pass workspace_id: %s%s", count,
                         buf_string(&names), names.overflowed ? ", ... (see workspace_list)" : "");
    if (!found && fallback == WORKSPACE_MUST_EXIST)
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
