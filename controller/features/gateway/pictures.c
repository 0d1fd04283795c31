/*
 * A picture that a client or a model refuses breaks the chat for good, whoever made it. The
 * workspace's agent checks and scales those of other servers, so the host decodes none.
 */
#include "controller/features/gateway/gateway.h"
#include "controller/workspace/lifecycle.h"
#include "lib/json/rewrite.h"
#include "lib/mcp/content.h"

#define PICTURES_SINCE 2
#define FIT_TIMEOUT_MS (120 * 1000)

static bool is_picture(struct slice block)
{
    return json_string_is(json_member(block, "type"), "image");
}

static int ask_agent(struct workspace *workspace, struct mcp_request *request, struct slice content,
                     struct buf *answer, struct error *err)
{
    AUTO_BUF struct buf params = {0};
    SCOPED_TIMEOUT(FIT_TIMEOUT_MS);

    buf_printf(&params, "{\"content\":%.*s}", (int)content.len, content.data);
    int r = workspace_wake(workspace, request, err);
    if (r < 0 || workspace->link.protocol < PICTURES_SINCE)
        return r ?: buf_append(answer, buf_slice(&params));
    r = link_call_text(workspace, "berth/pictures", buf_slice(&params), NULL, answer, err);
    if (r == 0 && json_kind(json_member(buf_slice(answer), "content")) != JSON_ARRAY)
        return error_set(err, EPROTO, "the workspace's agent is misbehaving");
    return r;
}

static void leave_out(struct mcp_request *request, struct slice content, struct error *err)
{
    AUTO_BUF struct buf others = {0};

    buf_putc(&others, '[');
    for (struct slice block; json_next(&content, NULL, &block);) {
        if (!is_picture(block)) {
            rewrite_begin(&others, SLICE_NONE);
            buf_append(&others, block);
        }
    }
    buf_putc(&others, ']');
    error_format(err, 0, "The pictures are left out, as they cannot be checked: %s", err->message);
    content_replace(&request->result, buf_slice(&others), slice_of(err->message));
}

/* The server's call has run, so a failure here costs the pictures alone. */
void pictures_fit(struct workspace *workspace, struct mcp_request *request)
{
    struct slice content = json_member(buf_slice(&request->result), "content"), block;
    AUTO_BUF struct buf answer = {0};
    struct error err;
    bool any = false;

    for (struct slice rest = content; !any && json_next(&rest, NULL, &block);)
        any = json_kind(content) == JSON_ARRAY && is_picture(block);
    if (any && ask_agent(workspace, request, content, &answer, &err) < 0)
        leave_out(request, content, &err);
    else if (any)
        content_replace(&request->result, json_member(buf_slice(&answer), "content"), SLICE_NONE);
}
