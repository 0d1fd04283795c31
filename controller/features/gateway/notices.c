/* Tells the clients in a workspace that a list or a resource has changed. */
#include "controller/auth/principal.h"
#include "controller/features/gateway/attachment.h"
#include "controller/features/gateway/catalog.h"
#include "lib/json/rewrite.h"

#define WATCHES_MAX 64
#define WATCHED "resourceSubscriptions"
#define LIST_CHANGED "notifications/%s/list_changed"

struct subscriber {
    struct mcp_request *request;
    struct slice filter; /* a modern client's; a legacy one gets everything */
    LIST_ENTRY(subscriber) entry;
};

static LIST_HEAD(, subscriber) subscribers;

static void notify(struct mcp_request *request, const char *method, struct slice params)
{
    AUTO_BUF struct buf meta = {0}, theirs = {0};

    if (request->modern)
        rewrite_set(&meta, SLICE_NONE, MCP_META("subscriptionId"), request->id);
    rewrite_set(&theirs, params, "_meta", buf_slice(&meta));
    mcp_notify(request, method, buf_slice(&theirs));
}

static void acknowledge(struct mcp_request *request, struct slice filter)
{
    AUTO_BUF struct buf meta = {0}, agreed = {0};

    buf_puts(&agreed, "{\"notifications\":{");
    for (const struct listing_form *form = listing_forms; form->filter; form++)
        rewrite_add(&agreed, form->filter, json_member(filter, form->filter));
    rewrite_add(&agreed, WATCHED, json_member(filter, WATCHED));
    buf_puts(&agreed, "}}");
    notify(request, "notifications/subscriptions/acknowledged", buf_slice(&agreed));
    rewrite_set(&meta, SLICE_NONE, MCP_META("subscriptionId"), request->id);
    rewrite_set(&request->result, SLICE_NONE, "_meta", buf_slice(&meta));
}

int notices_listen(struct mcp_request *request, struct error *err)
{
    struct slice filter =
        request->modern ? json_member(request->params, "notifications") : SLICE_NONE;
    struct slice uris = json_member(filter, WATCHED), uri;
    struct subscriber subscriber = {request, .filter = filter};

    for (size_t count = 1; json_next(&uris, NULL, &uri); count++)
        if (count > WATCHES_MAX)
            return mcp_fail(request, MCP_INVALID_PARAMS, err,
                            "one request can watch at most %d resources", WATCHES_MAX);
    if (request->modern)
        acknowledge(request, filter);
    else
        request->exchange->notify(request->exchange, SLICE_NONE); /* opens the stream */

    request->endless = true;
    LIST_INSERT_HEAD(&subscribers, &subscriber, entry);
    for (uris = json_member(filter, WATCHED); json_next(&uris, NULL, &uri);) {
        AUTO_BUF struct buf params = {0};

        rewrite_set(&params, SLICE_NONE, "uri", uri);
        struct session_call call = {"resources/subscribe", .params = buf_slice(&params)};
        catalog_call_by_uri(principal_of(request)->confined_to, uri, &call, err);
    }
    fiber_wait(&(struct waitq){0});
    LIST_REMOVE(&subscriber, entry);
    return 0;
}

static bool is_wanted(const struct subscriber *subscriber, const char *method, struct slice params)
{
    bool everything = !subscriber->request->modern;
    AUTO_BUF struct buf uri = {0};

    for (const struct listing_form *form = listing_forms; form->filter; form++) {
        AUTO_FREE char *changed = xasprintf(LIST_CHANGED, form->capability);

        if (streq(method, changed))
            return everything || slice_is(json_member(subscriber->filter, form->filter), "true");
    }
    json_unquote(&uri, json_member(params, "uri"));
    return streq(method, "notifications/resources/updated") &&
           (everything ||
            rewrite_array_has(json_member(subscriber->filter, WATCHED), buf_string(&uri) ?: ""));
}

void notices_send(const char *workspace_id, const char *method, struct slice params)
{
    const struct subscriber *subscriber;

    LIST_FOREACH(subscriber, &subscribers, entry)
        if (streq(principal_of(subscriber->request)->confined_to, workspace_id) &&
            is_wanted(subscriber, method, params))
            notify(subscriber->request, method, params);
}

void notices_send_all_lists(const char *workspace_id)
{
    for (const struct listing_form *form = listing_forms; form->filter; form++) {
        AUTO_FREE char *changed = xasprintf(LIST_CHANGED, form->capability);

        notices_send(workspace_id, changed, SLICE_NONE);
    }
}
