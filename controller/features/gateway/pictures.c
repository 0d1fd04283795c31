#include "controller/features/gateway/pictures.h"

#include "controller/workspace/lifecycle.h"

#define PICTURES_SINCE 2
#define FIT_TIMEOUT_MS (120 * 1000)

/* Appends the other blocks, each with a comma after it, and says whether there was a picture. */
static bool copy_all_but_pictures(struct slice content, struct buf *out)
{
    bool found = false;

    for (struct slice block; json_next(&content, NULL, &block);) {
        if (json_string_is(json_member(block, "type"), "image"))
            found = true;
        else if (buf_append(out, block) == 0)
            buf_putc(out, ',');
    }
    return found;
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

/* The server's call has run, so a failure here costs the pictures alone. */
void pictures_fit(struct workspace *workspace, struct mcp_request *request)
{
    struct slice whole = buf_slice(&request->result), content = json_member(whole, "content");
    AUTO_BUF struct buf answer = {0}, others = {0}, fitted = BUF_LIMITED(request->result.max);
    struct error err;

    if (json_kind(content) != JSON_ARRAY || !copy_all_but_pictures(content, &others))
        return;
    buf_append(&fitted, slice_head(whole, (size_t)(content.data - whole.data)));
    if (ask_agent(workspace, request, content, &answer, &err) == 0) {
        buf_append(&fitted, json_member(buf_slice(&answer), "content"));
    } else {
        error_format(&err, 0, "The pictures are left out, as they cannot be checked: %s",
                     err.message);
        buf_printf(&fitted, "[%s{\"type\":\"text\",\"text\":", buf_string(&others));
        json_quote(&fitted, slice_of(err.message));
        buf_puts(&fitted, "}]");
    }
    buf_append(&fitted, slice_skip(whole, (size_t)(content.data - whole.data) + content.len));
    buf_free(&request->result);
    request->result = TAKE_VALUE(fitted, (struct buf){0});
}
