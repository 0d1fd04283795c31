#include "controller/features/gateway/catalog.h"

#include "controller/features/gateway/gateway.h"
#include "lib/base/suggest.h"
#include "lib/json/rewrite.h"

#define URI_MAX (8 * KIB)
#define FRESH_MS (30 * 1000) /* not every server says when its lists change */

static void load_list(void *argument)
{
    struct listing *list = argument;
    struct error err;

    list->fresh = true; /* a notice from now on makes it stale again */
    int r = listing_fetch(list, &err);
    record_set(&list->problem, r < 0 && list->attachment->loaded ? err.message : NULL);
    list->loading = false;
    if (r < 0)
        list->fresh = false;
    else if (TAKE_VALUE(list->missed, false))
        notices_send_all_lists(list->attachment->workspace_id);
}

static bool is_chosen(const struct attachment *attachment, const char *server)
{
    return !server || streq(attachment->registration->name, server);
}

static void start_load(struct attachment *attachment, enum listing_kind kind)
{
    struct listing *list = &attachment->lists[kind];

    if (list->loading || (list->fresh && now_ms() < list->asked_at + FRESH_MS))
        return;
    list->loading = true;
    list->asked_at = now_ms();
    fiber_start(&gateway_fibers, load_list, list);
}

/* The timeout runs from when a load began, so a server that hangs delays only the first to ask. */
static int64_t time_to_wait(const char *workspace_id, const char *server, enum listing_kind kind,
                            int64_t timeout_ms)
{
    struct attachment *attachment;
    int64_t longest = 0;

    ATTACHMENTS_OF(attachment, workspace_id) {
        struct listing *list = &attachment->lists[kind];
        int64_t left = list->asked_at + timeout_ms - now_ms();

        if (!list->loading || !is_chosen(attachment, server))
            continue;
        list->missed |= left <= 0;
        longest = MAX(longest, left);
    }
    return longest;
}

void catalog_refresh(const char *workspace_id, const char *server, enum listing_kind kind,
                     int64_t timeout_ms)
{
    struct attachment *attachment;
    int64_t ms;

    ATTACHMENTS_OF(attachment, workspace_id)
        if (is_chosen(attachment, server))
            start_load(attachment, kind);
    while (fiber_status() == 0 && (ms = time_to_wait(workspace_id, server, kind, timeout_ms)) > 0) {
        SCOPED_TIMEOUT(ms);
        fiber_wait(&gateway_fibers.shrunk);
    }
}

const char *catalog_name(const struct listing_entry *entry)
{
    enum listing_kind kind = entry->listing->kind;
    const struct attachment *other;

    if (!entry->prefixed)
        return entry->own;
    if (gateway_settings.prefix_names ||
        (kind == LISTING_TOOLS && gateway_tool_named(entry->plain)))
        return entry->prefixed;
    ATTACHMENTS_OF(other, entry->listing->attachment->workspace_id)
        for (const struct listing_entry *it = other->lists[kind].first; it; it = it->next)
            if (it != entry &&
                (streq(it->plain, entry->plain) || streq(it->prefixed, entry->plain)))
                return entry->prefixed;
    return entry->plain;
}

struct match {
    const struct listing_entry *entry;
    const struct listing_entry *rival; /* another that is also called so */
};

static struct match search(const char *workspace_id, enum listing_kind kind, const char *name)
{
    const struct attachment *attachment;
    struct match match = {0};

    ATTACHMENTS_OF(attachment, workspace_id)
        for (const struct listing_entry *it = attachment->lists[kind].first; it; it = it->next) {
            if (streq(it->prefixed, name))
                return (struct match){it, NULL};
            if (streq(it->plain, name) || streq(it->own, name))
                match = (struct match){it, match.entry};
        }
    return match;
}

/* A name may be missing only because its server is, and then that is what the caller must hear. */
static int explain_missing(const char *workspace_id, enum listing_kind kind, const char *name,
                           struct error *err)
{
    struct suggestion nearest = {.wanted = name};
    AUTO_BUF struct buf problems = {0};
    struct attachment *attachment;

    ATTACHMENTS_OF(attachment, workspace_id) {
        const struct listing *list = &attachment->lists[kind];

        for (const struct listing_entry *entry = list->first; entry; entry = entry->next)
            suggest_offer(&nearest, entry->plain);
        if (list->cut)
            buf_printf(&problems, "; only the first %zu of %s are kept", list->count,
                       attachment->registration->name);
        if (list->loading || list->problem)
            buf_printf(&problems, "; the MCP server %s: %s", attachment->registration->name,
                       list->loading ? "it is still starting" : list->problem);
    }
    bool suggest = nearest.best && !problems.len;
    return error_set(
        err, problems.len ? EHOSTDOWN : ENOENT, "no attached server offers the %s \"%.*s\"%s%s%s",
        kind == LISTING_TOOLS ? "tool" : "prompt", SLICE_ARG(slice_of(name)),
        suggest ? "; the nearest is " : "", suggest ? nearest.best : "", buf_string(&problems));
}

int catalog_resolve(const char *workspace_id, enum listing_kind kind, const char *name,
                    const struct listing_entry **entry, struct error *err)
{
    struct match match = search(workspace_id, kind, name);

    for (int64_t timeout = CATALOG_LIST_TIMEOUT_MS;
         !match.entry && timeout <= CATALOG_CALL_TIMEOUT_MS; timeout *= 2) {
        if (timeout > CATALOG_LIST_TIMEOUT_MS &&
            !time_to_wait(workspace_id, NULL, kind, CATALOG_CALL_TIMEOUT_MS))
            break;
        catalog_refresh(workspace_id, NULL, kind, timeout);
        match = search(workspace_id, kind, name);
    }
    if (!match.entry)
        return explain_missing(workspace_id, kind, name, err);
    if (match.rival)
        return error_set(err, ENOENT, "several servers offer \"%s\"; say %s or %s", name,
                         match.rival->prefixed, match.entry->prefixed);
    *entry = match.entry;
    return 0;
}

int catalog_call_named(const char *workspace_id, enum listing_kind kind, const char *name,
                       struct slice params, struct mcp_request *request, struct error *err)
{
    AUTO_BUF struct buf renamed = {0}, schema = {0}, trimmed = {0};
    const struct listing_entry *entry;

    int r = catalog_resolve(workspace_id, kind, name, &entry, err);
    if (r == 0 && entry->unusable)
        r = error_set(err, ENOENT, "%s cannot be used: %s", name, entry->omitted);
    if (r == -ENOENT)
        request->code = MCP_INVALID_PARAMS;
    if (r < 0)
        return r;

    /* The entry does not last a wait. */
    if (kind == LISTING_TOOLS) {
        buf_append(&schema, json_member(buf_slice(&entry->definition), "inputSchema"));
        params = tool_without_client_arguments(params, buf_slice(&schema), &trimmed);
    }
    rewrite_set_string(&renamed, params, "name", entry->own);
    struct session_call call = {kind == LISTING_TOOLS ? "tools/call" : "prompts/get",
                                buf_slice(&renamed), buf_slice(&schema), .client = request};
    return attachment_call(entry->listing->attachment, &call, err);
}

/* How likely a server is to have a resource. A tool's result may link to one that no list has. */
enum claim {
    CLAIM_NONE,
    CLAIM_HAS_RESOURCES,
    CLAIM_TEMPLATE, /* one begins like the URI */
    CLAIM_LISTED,
};

static enum claim claim_on(const struct attachment *attachment, const char *uri)
{
    const struct listing *templates = &attachment->lists[LISTING_TEMPLATES];

    if (listing_find(&attachment->lists[LISTING_RESOURCES], uri) || listing_find(templates, uri))
        return CLAIM_LISTED;
    for (const struct listing_entry *entry = templates->first; entry; entry = entry->next)
        if (strncmp(uri, entry->own, strcspn(entry->own, "{")) == 0)
            return CLAIM_TEMPLATE;
    return attachment->session.has_resources ? CLAIM_HAS_RESOURCES : CLAIM_NONE;
}

/* The least that a server needs, to be asked. A workspace's only server is always asked. */
static enum claim claim_needed(const char *workspace_id, const char *uri)
{
    enum claim best = CLAIM_HAS_RESOURCES;
    const struct attachment *attachment;
    size_t count = 0;

    ATTACHMENTS_OF(attachment, workspace_id) {
        best = MAX(best, claim_on(attachment, uri));
        count++;
    }
    return count > 1 ? best : CLAIM_NONE;
}

int catalog_call_by_uri(const char *workspace_id, struct slice quoted_uri,
                        const struct session_call *call, struct error *err)
{
    struct attachment *attachment;
    char uri[URI_MAX];

    if (!json_copy_string(quoted_uri, uri, sizeof(uri)))
        return error_set(err, EINVAL, "the request must name a resource's URI");
    if (claim_needed(workspace_id, uri) == CLAIM_HAS_RESOURCES) {
        ATTACHMENTS_OF(attachment, workspace_id)
            start_load(attachment, LISTING_TEMPLATES);
        catalog_refresh(workspace_id, NULL, LISTING_RESOURCES, CATALOG_LIST_TIMEOUT_MS);
        catalog_refresh(workspace_id, NULL, LISTING_TEMPLATES, CATALOG_LIST_TIMEOUT_MS);
    }

    enum claim needed = claim_needed(workspace_id, uri);
    int r =
        error_set(err, ENXIO, "no attached server has the resource %.*s", SLICE_ARG(quoted_uri));
    ATTACHMENTS_OF(attachment, workspace_id)
        if (r < 0 && fiber_status() == 0 && claim_on(attachment, uri) >= needed)
            r = attachment_call(attachment, call, err);
    return r;
}
