#include "controller/features/gateway/attachment.h"

#include "controller/base/database.h"
#include "controller/features/gateway/consent.h"
#include "controller/features/gateway/notices.h"

#define FREE_STARTS 2
#define BACK_OFF_MS 500
#define BACK_OFF_DOUBLINGS 6

/* The column `loaded`. */
enum {
    NOT_LOADED,
    LOADED_BY_OWNER,
    LOADED_BY_ASSISTANT
};

struct attachment_queue attachments = TAILQ_HEAD_INITIALIZER(attachments);

struct attachment *attachment_ref(struct attachment *attachment)
{
    attachment->references++;
    return attachment;
}

void attachment_unref(struct attachment *attachment)
{
    if (!attachment || --attachment->references)
        return;
    for (size_t i = 0; i < LISTING_KINDS; i++) {
        listing_free(&attachment->lists[i].listing);
        free(attachment->lists[i].problem);
    }
    session_unref(attachment->session);
    registration_unref(attachment->registration);
    cJSON_Delete(attachment->tools);
    cJSON_Delete(attachment->config);
    free(attachment->workspace_id);
    free(attachment);
}

static struct attachment *enlist(const char *workspace_id, struct registration *registration)
{
    struct attachment *attachment = NEW(struct attachment);

    attachment->workspace_id = xstrdup(workspace_id);
    attachment->registration = registration_ref(registration);
    TAILQ_INSERT_TAIL(&attachments, attachment, entry);
    return attachment_ref(attachment);
}

struct attachment *attachment_find(const char *workspace_id, const char *server)
{
    struct attachment *attachment;

    TAILQ_FOREACH(attachment, &attachments, entry)
        if (streq(attachment->workspace_id, workspace_id) &&
            streq(attachment->registration->name, server))
            break;
    return attachment;
}

static cJSON *parse_column(const cJSON *row, const char *name)
{
    struct error ignored;
    cJSON *value = NULL;

    json_parse(slice_of(json_get_string(row, name)), &value, &ignored);
    return value;
}

static void read_loaded(struct attachment *attachment, const cJSON *row)
{
    attachment->loaded = json_get_int(row, "loaded", NOT_LOADED) != NOT_LOADED;
    attachment->by_owner = json_get_int(row, "loaded", NOT_LOADED) == LOADED_BY_OWNER;
}

int attachments_load(struct error *err)
{
    AUTO_JSON cJSON *rows = NULL;
    struct registration *registration;
    const cJSON *row;

    int r = database_query(
        "DELETE FROM mcp_attachments WHERE workspace_id NOT IN (SELECT id FROM workspaces);"
        "SELECT * FROM mcp_attachments ORDER BY rowid",
        NULL, &rows, err);
    cJSON_ArrayForEach(row, rows) {
        if (registry_find(json_get_string(row, "server"), &registration, err) < 0)
            continue;
        struct attachment *attachment = enlist(json_get_string(row, "workspace_id"), registration);
        read_loaded(attachment, row);
        attachment->tools = parse_column(row, "tools");
        attachment->config = parse_column(row, "config");
    }
    return r;
}

static void mark_stale(struct attachment *attachment)
{
    for (size_t i = 0; i < LISTING_KINDS; i++)
        attachment->lists[i].fresh = false;
}

static void retire_session(struct attachment *attachment, const char *why)
{
    session_end(attachment->session, ECANCELED, why);
    attachment->starts = 0;
    mark_stale(attachment);
}

/* Leaves the list's reference to the caller. */
static void unlist(struct attachment *attachment, const char *why)
{
    TAILQ_REMOVE(&attachments, attachment, entry);
    retire_session(attachment, why);
    if (TAKE_VALUE(attachment->loaded, false))
        notices_send_all_lists(attachment->workspace_id);
}

static void release_when_closed(struct attachment_queue *queue)
{
    for (struct attachment *attachment; (attachment = TAILQ_FIRST(queue));) {
        TAILQ_REMOVE(queue, attachment, entry);
        session_wait_closed(attachment->session);
        attachment_unref(attachment);
    }
}

/* Those of one registration, or with NULL all of them. */
static void unlist_all(const struct registration *registration, const char *why,
                       struct attachment_queue *unlisted)
{
    struct attachment *attachment, *next;

    TAILQ_FOREACH_SAFE(attachment, &attachments, entry, next) {
        if (registration && attachment->registration != registration)
            continue;
        unlist(attachment, why);
        TAILQ_INSERT_TAIL(unlisted, attachment, entry);
    }
}

void attachments_unload(void)
{
    struct attachment_queue unlisted = TAILQ_HEAD_INITIALIZER(unlisted);

    unlist_all(NULL, "the controller is stopping", &unlisted);
    release_when_closed(&unlisted);
}

static cJSON *row_key(const char *workspace_id, const char *server)
{
    cJSON *row = cJSON_CreateObject();

    json_set_string(row, "workspace_id", workspace_id);
    json_set_string(row, "server", server);
    return row;
}

static void describe_changed(cJSON *row, const struct attachment *old,
                             const struct attachment_change *change)
{
    cJSON *config = cJSON_Duplicate(old->config, true) ?: cJSON_CreateObject();
    const cJSON *tools = change->tools ?: old->tools, *value;

    cJSON_ArrayForEach(value, change->config)
        json_set(config, value->string, cJSON_Duplicate(value, true));
    json_set(row, "config", config);
    json_set_int(row, "loaded",
                 old->by_owner || (change->load && change->by_owner) ? LOADED_BY_OWNER
                 : old->loaded || change->load                       ? LOADED_BY_ASSISTANT
                                                                     : NOT_LOADED);
    if (cJSON_IsArray(tools))
        json_set(row, "tools", cJSON_Duplicate(tools, true));
}

/* What was listed or started under the old terms must not serve under the new. */
static void adopt(struct attachment *attachment, const cJSON *row, bool terms_changed)
{
    cJSON_Delete(attachment->tools);
    cJSON_Delete(attachment->config);
    attachment->tools = cJSON_Duplicate(json_get(row, "tools"), true);
    attachment->config = cJSON_Duplicate(json_get(row, "config"), true);
    read_loaded(attachment, row);
    if (terms_changed) {
        retire_session(attachment, "it was restarted with new settings");
        listing_free(&attachment->lists[LISTING_TOOLS].listing);
    }
    if (attachment->loaded)
        notices_send_all_lists(attachment->workspace_id);
}

static bool differ(const cJSON *a, const cJSON *b)
{
    return (a || b) && !cJSON_Compare(a, b, true);
}

int attachment_change(const char *workspace_id, const char *server,
                      const struct attachment_change *change, struct error *err)
{
    AUTO_JSON cJSON *row = row_key(workspace_id, server);
    struct registration *registration;
    SCOPED_REGISTRY_LOCK();

    int r = registry_find(server, &registration, err);
    if (r < 0)
        return r;
    struct attachment *attachment = attachment_find(workspace_id, server);
    const struct attachment *old = attachment ?: &(struct attachment){0};
    if (!change->by_owner && !old->by_owner &&
        (r = consent_check(registration, workspace_id, err)) < 0)
        return r;
    describe_changed(row, old, change);
    bool terms_changed =
        differ(old->tools, json_get(row, "tools")) || differ(old->config, json_get(row, "config"));
    if (!terms_changed && (!change->load || (old->loaded && old->by_owner >= change->by_owner)))
        return 0;

    r = database_query("INSERT INTO mcp_attachments "
                       "VALUES (:workspace_id, :server, :loaded, :tools, :config) "
                       "ON CONFLICT (workspace_id, server) "
                       "DO UPDATE SET loaded = :loaded, tools = :tools, config = :config",
                       row, NULL, err);
    if (r == 0)
        adopt(attachment ?: enlist(workspace_id, registration), row, terms_changed);
    return r;
}

int attachment_detach(const char *workspace_id, const char *server, struct error *err)
{
    AUTO_JSON cJSON *row = row_key(workspace_id, server);
    struct attachment *attachment;

    {
        SCOPED_REGISTRY_LOCK();
        attachment = attachment_find(workspace_id, server);
        if (!attachment || !attachment->loaded)
            return error_set(err, ENOENT, "%s is not loaded there; see `berth mcp ls`", server);
        int r = database_query(
            "DELETE FROM mcp_attachments WHERE workspace_id = :workspace_id AND server = :server",
            row, NULL, err);
        if (r < 0)
            return r;
        unlist(attachment, "the owner has unloaded it");
    }
    session_wait_closed(attachment->session);
    attachment_unref(attachment);
    return 0;
}

int attachments_revoke(const char *server, struct error *err)
{
    struct attachment_queue unlisted = TAILQ_HEAD_INITIALIZER(unlisted);
    AUTO_REGISTRATION struct registration *registration = NULL;

    {
        SCOPED_REGISTRY_LOCK();
        int r = registry_find(server, &registration, err)
                    ?: registry_remove(registration_ref(registration), err);
        if (r < 0)
            return r;
        unlist_all(registration, "the owner has removed it", &unlisted);
    }
    release_when_closed(&unlisted);
    return 0;
}

void attachments_stop(const char *workspace_id)
{
    struct attachment *attachment;

    ATTACHMENTS_OF(attachment, workspace_id)
        retire_session(attachment, "the workspace was stopped");
}

bool attachment_lacks_consent(const struct attachment *attachment)
{
    return !attachment->by_owner && consent_needed(attachment->registration);
}

void attachments_review(const struct registration *registration)
{
    struct attachment *attachment;

    TAILQ_FOREACH(attachment, &attachments, entry) {
        if (attachment->registration != registration || !attachment->loaded || attachment->by_owner)
            continue;
        if (attachment_lacks_consent(attachment)) {
            retire_session(attachment, "it needs the owner's consent now");
            for (size_t i = 0; i < LISTING_KINDS; i++)
                listing_free(&attachment->lists[i].listing);
        }
        notices_send_all_lists(attachment->workspace_id);
    }
}

void attachments_renew(const struct registration *registration)
{
    struct attachment *attachment;

    if (consent_needed(registration))
        attachments_review(registration);
    TAILQ_FOREACH(attachment, &attachments, entry) {
        if (attachment->registration != registration || !attachment->loaded)
            continue;
        /* Headers are filled for each request, but a program reads its environment once. */
        if (!json_get(registration->spec, "url"))
            retire_session(attachment, "it was restarted with a new secret");
        attachment->starts = 0;
        mark_stale(attachment);
        notices_send_all_lists(attachment->workspace_id);
    }
}

static void on_notification(const char *method, struct slice params, void *context)
{
    struct attachment *attachment = context;

    if (slice_ends_with(slice_of(method), "/list_changed"))
        mark_stale(attachment);
    notices_send(attachment->workspace_id, method, params);
}

static bool is_backing_off(const struct attachment *attachment)
{
    if (attachment->starts <= FREE_STARTS || attachment->session->lease.lost)
        return false;
    int64_t pause = BACK_OFF_MS << MIN(attachment->starts - FREE_STARTS - 1, BACK_OFF_DOUBLINGS);
    return now_ms() < attachment->session->ended_at + pause;
}

int attachment_connect(struct attachment *attachment, struct session **session, struct error *err)
{
    AUTO_SESSION struct session *held = NULL;

    /* Never two at once: the old one may hold a port or a lock, and a revocation waits for one. */
    while (attachment->session && attachment->session->ended && !attachment->session->closed) {
        AUTO_SESSION struct session *closing = session_ref(attachment->session);

        session_wait_closed(closing);
    }
    if (!attachment->loaded)
        return error_set(err, ECANCELED, "it is no longer attached");
    if (attachment_lacks_consent(attachment))
        return consent_check(attachment->registration, attachment->workspace_id, err);
    if (!attachment->session || (attachment->session->ended && !is_backing_off(attachment))) {
        session_unref(attachment->session);
        attachment->session = session_start(attachment->registration, attachment->config,
                                            on_notification, attachment);
        attachment->starts++;
    }
    held = session_ref(attachment->session);
    int r = session_wait_ready(held, err);
    if (r == 0)
        *session = TAKE_PTR(held);
    return r;
}

static int call_once(struct attachment *attachment, const struct session_call *call,
                     struct error *err)
{
    AUTO_SESSION struct session *session = NULL;

    return attachment_connect(attachment, &session, err) ?: session_call(session, call, err);
}

int attachment_call(struct attachment *attachment, const struct session_call *call,
                    struct error *err)
{
    int r = call_once(attachment, call, err);

    if (r == -ESTALE) {
        attachment->starts = 0;
        r = call_once(attachment, call, err);
    }
    if (r < 0 && r != -SESSION_EREFUSED)
        return error_wrap(err, r, "the MCP server %s", attachment->registration->name);
    attachment->starts = 0;
    return r;
}
