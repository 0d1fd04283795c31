#include "controller/features/gateway/catalog.h"

#include "controller/features/gateway/gateway.h"
#include "controller/features/gateway/notices.h"
#include "lib/base/suggest.h"

#define FRESH_MS (30 * 1000) /* not every server says when its lists change */

static struct fiber_group loads;

static void load_list(void *argument)
{
    struct listing *list = argument;
    AUTO_ATTACHMENT struct attachment *attachment = list->attachment;
    struct error err;

    list->fresh = true; /* a notice from now on makes it stale again */
    int r = listing_fetch(list, &err);
    record_set(&list->problem, r < 0 ? err.message : NULL);
    list->loading = false;
    if (r < 0)
        list->fresh = false;
    else if (TAKE_VALUE(list->missed, false))
        notices_send_all_lists(attachment->workspace_id);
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
    attachment_ref(attachment);
    list->loading = true;
    list->asked_at = now_ms();
    fiber_start(&loads, load_list, list);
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
        fiber_wait(&loads.shrunk);
    }
}

void catalog_stop(void)
{
    fiber_group_stop(&loads);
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
    return attachment->session && attachment->session->has_resources ? CLAIM_HAS_RESOURCES
                                                                     : CLAIM_NONE;
}

cJSON *catalog_holders(const char *workspace_id, const char *uri)
{
    cJSON *names = cJSON_CreateArray();
    enum claim best = CLAIM_NONE;
    struct attachment *attachment;
    size_t count = 0;

    ATTACHMENTS_OF(attachment, workspace_id) {
        best = MAX(best, claim_on(attachment, uri));
        count++;
    }
    if (best < CLAIM_TEMPLATE && count > 1) {
        ATTACHMENTS_OF(attachment, workspace_id)
            start_load(attachment, LISTING_TEMPLATES);
        catalog_refresh(workspace_id, NULL, LISTING_RESOURCES, CATALOG_LIST_TIMEOUT_MS);
        catalog_refresh(workspace_id, NULL, LISTING_TEMPLATES, CATALOG_LIST_TIMEOUT_MS);
        ATTACHMENTS_OF(attachment, workspace_id)
            best = MAX(best, claim_on(attachment, uri));
    }
    ATTACHMENTS_OF(attachment, workspace_id)
        if (count == 1 || (best != CLAIM_NONE && claim_on(attachment, uri) == best))
            json_append_string(names, attachment->registration->name);
    return names;
}
