#include "controller/features/gateway/attachment.h"

#include "controller/base/database.h"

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

static void mark_stale(struct attachment *attachment)
{
    for (size_t i = 0; i < LISTING_KINDS; i++)
        attachment->lists[i].fresh = false;
}

static void on_notification(struct session *session, const char *method, struct slice params)
{
    struct attachment *attachment = CONTAINER_OF(session, struct attachment, session);

    if (slice_ends_with(slice_of(method), "/list_changed"))
        mark_stale(attachment);
    notices_send(attachment->workspace_id, method, params);
}

static struct attachment *enlist(const char *workspace_id, struct registration *registration)
{
    struct attachment *attachment = NEW(struct attachment);

    attachment->workspace_id = xstrdup(workspace_id);
    attachment->registration = registration;
    attachment->session = (struct session){on_notification, .ended = -ECANCELED};
    for (enum listing_kind kind = 0; kind < LISTING_KINDS; kind++)
        attachment->lists[kind] = (struct listing){attachment, .kind = kind};
    TAILQ_INSERT_TAIL(&attachments, attachment, entry);
    return attachment;
}

struct attachment *attachment_find(const char *workspace_id, const char *server)
{
    struct attachment *attachment;

    TAILQ_FOREACH(attachment, &attachments, entry)
        if (streq(attachment->workspace_id, workspace_id) && !attachment->registration->revoked &&
            streq(attachment->registration->name, server))
            break;
    return attachment;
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
        attachment->loaded = json_get_int(row, "loaded", NOT_LOADED) != NOT_LOADED;
        attachment->by_owner = json_get_int(row, "loaded", NOT_LOADED) == LOADED_BY_OWNER;
        json_parse(slice_of(json_get_string(row, "tools")), &attachment->tools, err);
        json_parse(slice_of(json_get_string(row, "config")), &attachment->config, err);
    }
    return r;
}

static void retire_session(struct attachment *attachment, const char *why)
{
    session_end(&attachment->session, ECANCELED, why);
    attachment->starts = 0;
    mark_stale(attachment);
}

/* Takes the two. What was listed or started under other terms must not serve under these. */
static void change_terms(struct attachment *attachment, cJSON *tools, cJSON *config,
                         const char *why)
{
    cJSON_Delete(attachment->tools);
    cJSON_Delete(attachment->config);
    attachment->tools = tools;
    attachment->config = config;
    retire_session(attachment, why);
    listing_clear(&attachment->lists[LISTING_TOOLS]);
}

static void detach(struct attachment *attachment, const char *why)
{
    change_terms(attachment, NULL, NULL, why);
    for (size_t i = 0; i < LISTING_KINDS; i++) {
        listing_clear(&attachment->lists[i]);
        free(TAKE_PTR(attachment->lists[i].problem));
    }
    attachment->by_owner = false;
    if (TAKE_VALUE(attachment->loaded, false))
        notices_send_all_lists(attachment->workspace_id);
}

void attachments_unload(void)
{
    struct attachment *attachment;

    TAILQ_FOREACH(attachment, &attachments, entry)
        detach(attachment, "the controller is stopping");
    fiber_group_stop(&gateway_fibers);
    while ((attachment = TAILQ_FIRST(&attachments))) {
        TAILQ_REMOVE(&attachments, attachment, entry);
        free(attachment->workspace_id);
        free(attachment);
    }
}

static cJSON *row_key(const char *workspace_id, const char *server)
{
    return JSON_OF({"workspace_id", json_string(workspace_id)}, {"server", json_string(server)});
}

static bool differ(const cJSON *a, const cJSON *b)
{
    return (a || b) && !cJSON_Compare(a, b, true);
}

/* Adds the tools and the config that are to be, and says whether they are new. */
static bool describe_terms(cJSON *row, const struct attachment *old,
                           const struct attachment_change *change)
{
    cJSON *config = cJSON_Duplicate(old->config, true) ?: cJSON_CreateObject();
    const cJSON *tools = change->tools ?: old->tools, *value;

    cJSON_ArrayForEach(value, change->config)
        json_set(config, value->string, cJSON_Duplicate(value, true));
    json_set(row, "config", config);
    if (cJSON_IsArray(tools))
        json_set(row, "tools", cJSON_Duplicate(tools, true));
    return differ(old->tools, json_get(row, "tools")) || differ(old->config, config);
}

int attachment_change(const char *workspace_id, const char *server,
                      const struct attachment_change *change, struct error *err)
{
    AUTO_JSON cJSON *row = row_key(workspace_id, server);
    struct registration *registration;
    SCOPED_CHANGE(&registry_lock);

    int r = registry_find(server, &registration, err);
    if (r < 0)
        return r;
    struct attachment *attachment = attachment_find(workspace_id, server);
    const struct attachment *old = attachment ?: &(struct attachment){0};
    if (!change->by_owner && !old->by_owner &&
        (r = consent_check(registration, workspace_id, err)) < 0)
        return r;
    bool loaded = old->loaded || change->load;
    bool by_owner = old->by_owner || (change->load && change->by_owner);
    bool new_terms = describe_terms(row, old, change);
    if (!new_terms && loaded == old->loaded && by_owner == old->by_owner)
        return 0;

    json_set_int(row, "loaded",
                 by_owner ? LOADED_BY_OWNER
                 : loaded ? LOADED_BY_ASSISTANT
                          : NOT_LOADED);
    r = database_query("INSERT INTO mcp_attachments "
                       "VALUES (:workspace_id, :server, :loaded, :tools, :config) "
                       "ON CONFLICT (workspace_id, server) "
                       "DO UPDATE SET loaded = :loaded, tools = :tools, config = :config",
                       row, NULL, err);
    if (r < 0)
        return r;
    attachment = attachment ?: enlist(workspace_id, registration);
    attachment->loaded = loaded;
    attachment->by_owner = by_owner;
    if (new_terms)
        change_terms(attachment, cJSON_Duplicate(json_get(row, "tools"), true),
                     cJSON_Duplicate(json_get(row, "config"), true),
                     "it was restarted with new settings");
    if (loaded)
        notices_send_all_lists(workspace_id);
    return 0;
}

static int forget(const char *workspace_id, const char *server, struct error *err)
{
    AUTO_JSON cJSON *row = row_key(workspace_id, server);
    SCOPED_CHANGE(&registry_lock);

    struct attachment *attachment = attachment_find(workspace_id, server);
    if (!attachment || !attachment->loaded)
        return error_set(err, ENOENT, "%s is not loaded there; see `berth mcp ls`", server);
    int r = database_query(
        "DELETE FROM mcp_attachments WHERE workspace_id = :workspace_id AND server = :server", row,
        NULL, err);
    if (r == 0)
        detach(attachment, "the owner has unloaded it");
    return r;
}

int attachment_detach(const char *workspace_id, const char *server, struct error *err)
{
    int r = forget(workspace_id, server, err);

    if (r == 0)
        session_wait_closed(&attachment_find(workspace_id, server)->session);
    return r;
}

int attachments_revoke(const char *server, struct registration **revoked, struct error *err)
{
    struct attachment *attachment;

    int r = registry_remove(server, revoked, err);
    if (r < 0)
        return r;
    TAILQ_FOREACH(attachment, &attachments, entry)
        if (attachment->registration == *revoked)
            detach(attachment, "the owner has removed it");
    TAILQ_FOREACH(attachment, &attachments, entry)
        if (attachment->registration == *revoked)
            session_wait_closed(&attachment->session);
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

void attachments_review(const struct registration *registration, bool new_credentials)
{
    struct attachment *attachment;

    TAILQ_FOREACH(attachment, &attachments, entry) {
        if (attachment->registration != registration || !attachment->loaded)
            continue;
        if (attachment_lacks_consent(attachment)) {
            retire_session(attachment, "it needs the owner's consent now");
            for (size_t i = 0; i < LISTING_KINDS; i++)
                listing_clear(&attachment->lists[i]);
        } else if (new_credentials) {
            /* Headers are filled for each request, but a program reads its environment once. */
            if (!json_get(registration->spec, "url"))
                retire_session(attachment, "it was restarted with a new secret");
            attachment->starts = 0;
            mark_stale(attachment);
        }
        if (new_credentials || !attachment->by_owner)
            notices_send_all_lists(attachment->workspace_id);
    }
}

static bool is_backing_off(const struct attachment *attachment)
{
    if (attachment->starts <= FREE_STARTS || attachment->session.lease.lost)
        return false;
    int64_t pause = BACK_OFF_MS << MIN(attachment->starts - FREE_STARTS - 1, BACK_OFF_DOUBLINGS);
    return now_ms() < attachment->session.ended_at + pause;
}

static int call_once(struct attachment *attachment, const struct session_call *call,
                     struct error *err)
{
    /* Never two at once: the old one may hold a port or a lock, and a revocation waits for one. */
    session_wait_closed(&attachment->session);
    if (!attachment->loaded)
        return error_set(err, ECANCELED, "it is no longer attached");
    if (attachment_lacks_consent(attachment))
        return consent_check(attachment->registration, attachment->workspace_id, err);
    if (attachment->session.ended && !is_backing_off(attachment)) {
        session_start(&attachment->session, attachment->registration, attachment->config);
        attachment->starts++;
    }
    return session_call(&attachment->session, call, err);
}

int attachment_call(struct attachment *attachment, const struct session_call *call,
                    struct error *err)
{
    if (call->client)
        call->client->code = 0; /* another server may have refused it */
    int r = call_once(attachment, call, err);
    if (r == -ESTALE) {
        attachment->starts = 0;
        r = call_once(attachment, call, err);
    }
    if (call->client && r < 0 && r != -SESSION_EREFUSED)
        return error_wrap(err, r, "the MCP server %s", attachment->registration->name);
    if (call->client)
        attachment->starts = 0;
    return r;
}
