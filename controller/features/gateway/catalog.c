#include "controller/features/gateway/catalog.h"

#include "controller/base/settings.h"
#include "controller/features/gateway/gateway.h"
#include "controller/features/gateway/notices.h"
#include "controller/features/gateway/tools.h"
#include "lib/base/suggest.h"

#define FRESH_MS (30 * 1000) /* not every server says when its lists change */

struct load {
    struct attachment *attachment;
    enum listing_kind kind;
};

static struct fiber_group loads;

static int fetch_list(struct attachment *attachment, enum listing_kind kind,
                      struct listing *fetched, struct error *err)
{
    AUTO_SESSION struct session *session = NULL;

    int r = attachment_connect(attachment, &session, err);
    if (r < 0)
        return r;
    AUTO_JSON cJSON *allowed =
        kind == LISTING_TOOLS ? cJSON_Duplicate(attachment->tools, true) : NULL;
    attachment->lists[kind].fresh = true; /* a notice from now on makes it stale again */
    return listing_fetch(session, kind, allowed, fetched, err)
               ?: session_wait_ready(session, err); /* the limit on tools may have changed */
}

static void load_list(void *argument)
{
    AUTO_FREE struct load *load = argument;
    AUTO_ATTACHMENT struct attachment *attachment = load->attachment;
    struct attachment_list *list = &attachment->lists[load->kind];
    struct listing fetched = {0};
    struct error err;

    int r = fetch_list(attachment, load->kind, &fetched, &err);
    if (r == -ESTALE) {
        attachment->starts = 0;
        r = fetch_list(attachment, load->kind, &fetched, &err);
    }
    free(list->problem);
    list->problem = r < 0 ? xstrdup(err.message) : NULL;
    list->loading = false;
    if (r < 0) {
        list->fresh = false;
        listing_free(&fetched);
        return;
    }
    listing_free(&list->listing);
    list->listing = fetched;
    if (TAKE_VALUE(list->missed, false))
        notices_send_all_lists(attachment->workspace_id);
}

static bool is_chosen(const struct attachment *attachment, const char *server)
{
    return !server || streq(attachment->registration->name, server);
}

static void start_load(struct attachment *attachment, enum listing_kind kind)
{
    struct attachment_list *list = &attachment->lists[kind];

    if (list->loading || (list->fresh && now_ms() < list->asked_at + FRESH_MS))
        return;
    struct load *load = NEW(struct load);
    *load = (struct load){attachment_ref(attachment), kind};
    list->loading = true;
    list->asked_at = now_ms();
    fiber_start(&loads, load_list, load);
}

/* The timeout runs from when a load began, so a server that hangs delays only the first to ask. */
static int64_t time_to_wait(const char *workspace_id, const char *server, enum listing_kind kind,
                            int64_t timeout_ms)
{
    struct attachment *attachment;
    int64_t longest = 0;

    ATTACHMENTS_OF(attachment, workspace_id) {
        struct attachment_list *list = &attachment->lists[kind];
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

    ATTACHMENTS_OF(attachment, workspace_id) {
        if (is_chosen(attachment, server))
            start_load(attachment, kind);
    }
    while (fiber_status() == 0 && (ms = time_to_wait(workspace_id, server, kind, timeout_ms)) > 0) {
        SCOPED_TIMEOUT(ms);
        fiber_wait(&loads.shrunk);
    }
}

void catalog_stop(void)
{
    fiber_group_stop(&loads);
}

const char *catalog_name(const struct attachment *attachment, enum listing_kind kind,
                         const struct listing_entry *entry)
{
    const struct attachment *other;

    if (!listing_forms[kind].renamed)
        return entry->own;
    if (gateway_settings.prefix_names ||
        (kind == LISTING_TOOLS && gateway_tool_named(entry->plain)))
        return entry->prefixed;
    ATTACHMENTS_OF(other, attachment->workspace_id) {
        const struct listing *listing = &other->lists[kind].listing;

        for (const struct listing_entry *rival = listing->entries;
             listing->count && rival < listing->entries + listing->count; rival++)
            if (rival != entry &&
                (streq(rival->plain, entry->plain) || streq(rival->prefixed, entry->plain)))
                return entry->prefixed;
    }
    return entry->plain;
}

struct match {
    struct attachment *attachment;
    const struct listing_entry *entry;
    const char *rival; /* the prefixed name of another that is also called so */
};

static struct match search(const char *workspace_id, enum listing_kind kind, const char *name)
{
    struct match match = {0};
    struct attachment *attachment;

    ATTACHMENTS_OF(attachment, workspace_id) {
        const struct listing *listing = &attachment->lists[kind].listing;

        for (size_t i = 0; i < listing->count; i++) {
            const struct listing_entry *entry = &listing->entries[i];

            if (streq(entry->prefixed, name))
                return (struct match){attachment, entry, NULL};
            if (streq(entry->plain, name) || streq(entry->own, name))
                match =
                    (struct match){attachment, entry, match.entry ? match.entry->prefixed : NULL};
        }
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
        const struct attachment_list *list = &attachment->lists[kind];

        for (size_t i = 0; i < list->listing.count; i++)
            suggest_offer(&nearest, list->listing.entries[i].plain);
        if (list->listing.cut)
            buf_printf(&problems, "; only the first %zu of %s are kept", list->listing.count,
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
                    struct attachment **attachment, const struct listing_entry **entry,
                    struct error *err)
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
                         match.rival, match.entry->prefixed);
    *attachment = attachment_ref(match.attachment);
    *entry = match.entry;
    return 0;
}

/* 2 if it lists the URI, 1 if one of its templates begins like it, and otherwise 0. */
static int claim_on(const struct attachment *attachment, const char *uri)
{
    const struct listing *templates = &attachment->lists[LISTING_TEMPLATES].listing;

    if (listing_find(&attachment->lists[LISTING_RESOURCES].listing, uri) ||
        listing_find(templates, uri))
        return 2;
    for (size_t i = 0; i < templates->count; i++)
        if (strncmp(uri, templates->entries[i].own, strcspn(templates->entries[i].own, "{")) == 0)
            return 1;
    return 0;
}

static int best_claim(const char *workspace_id, const char *uri, size_t *count)
{
    struct attachment *attachment;
    int best = 0;

    *count = 0;
    ATTACHMENTS_OF(attachment, workspace_id) {
        best = MAX(best, claim_on(attachment, uri));
        ++*count;
    }
    return best;
}

/* A tool's result may link to a resource that no list has, and then each server must be asked. */
struct attachment **catalog_holders(const char *workspace_id, const char *uri)
{
    struct attachment *attachment;
    size_t count, found = 0;

    if (!best_claim(workspace_id, uri, &count) && count > 1) {
        ATTACHMENTS_OF(attachment, workspace_id) {
            start_load(attachment, LISTING_TEMPLATES);
        }
        catalog_refresh(workspace_id, NULL, LISTING_RESOURCES, CATALOG_LIST_TIMEOUT_MS);
        catalog_refresh(workspace_id, NULL, LISTING_TEMPLATES, CATALOG_LIST_TIMEOUT_MS);
    }

    int best = best_claim(workspace_id, uri, &count);
    struct attachment **holders = xcalloc(count + 1, sizeof(struct attachment *));
    ATTACHMENTS_OF(attachment, workspace_id) {
        const struct session *session = attachment->session;
        bool has_any = session && session->has_resources;

        if (claim_on(attachment, uri) == best && (best || has_any || count == 1))
            holders[found++] = attachment_ref(attachment);
    }
    return holders;
}

void catalog_release(struct attachment **holders)
{
    for (size_t i = 0; holders && holders[i]; i++)
        attachment_unref(holders[i]);
    free(holders);
}
