#include "controller/features/gateway/notices.h"

#include "controller/features/gateway/rewrite.h"

static const struct {
    const char *method, *filter;
} lists[] = {
    {"notifications/tools/list_changed", "toolsListChanged"},
    {"notifications/prompts/list_changed", "promptsListChanged"},
    {"notifications/resources/list_changed", "resourcesListChanged"},
};

static LIST_HEAD(, subscriber) subscribers;

void notices_add(struct subscriber *subscriber)
{
    LIST_INSERT_HEAD(&subscribers, subscriber, entry);
}

void notices_remove(struct subscriber *subscriber)
{
    LIST_REMOVE(subscriber, entry);
}

static bool is_wanted(const struct subscriber *subscriber, const char *method, struct slice params)
{
    bool everything = !subscriber->request->modern;
    AUTO_BUF struct buf uri = {0};

    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        if (streq(method, lists[i].method))
            return everything || slice_is(json_member(subscriber->filter, lists[i].filter), "true");
    if (!streq(method, "notifications/resources/updated"))
        return false;
    json_unquote(&uri, json_member(params, "uri"));
    return everything || rewrite_array_has(json_member(subscriber->filter, "resourceSubscriptions"),
                                           buf_string(&uri) ?: "");
}

void notices_send(const char *workspace_id, const char *method, struct slice params)
{
    struct subscriber *subscriber;

    LIST_FOREACH(subscriber, &subscribers, entry) {
        AUTO_BUF struct buf meta = {0}, theirs = {0};

        if (!streq(subscriber->workspace_id, workspace_id) ||
            !is_wanted(subscriber, method, params))
            continue;
        if (subscriber->request->modern)
            rewrite_set(&meta, SLICE_NONE, MCP_META("subscriptionId"), subscriber->request->id);
        rewrite_set(&theirs, params, "_meta", buf_slice(&meta));
        mcp_notify(subscriber->request, method, buf_slice(&theirs));
    }
}

void notices_send_all_lists(const char *workspace_id)
{
    for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
        notices_send(workspace_id, lists[i].method, SLICE_NONE);
}
