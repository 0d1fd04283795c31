/* Gets a server's credentials from the controller, and keeps them from coming back. */
#include "controller/base/mask.h"
#include "controller/features/gateway/fill.h"
#include "controller/features/gateway/process/serve.h"
#include "controller/features/gateway/process/transport.h"

#define TOKENS_MAX 64

static void note(cJSON *used, const char *value)
{
    AUTO_BUF struct buf escaped = {0};

    if (!value || !fill_can_hide(value) || json_get(used, value))
        return;
    json_escape(&escaped, slice_of(value));
    json_set_text(used, value, buf_slice(&escaped));
}

int upstream_fill(struct upstream *upstream, const char *rejected, cJSON **filled,
                  struct stream **container, struct error *err)
{
    AUTO_JSON cJSON *request = cJSON_CreateObject();
    const cJSON *each;

    json_set_string(request, "lease", upstream->lease);
    json_set_string(request, "rejected", rejected);
    int r = wire_ask(WIRE_FD, "fill", request, filled, container, err);
    if (r < 0)
        return r;
    serve_take_variables(*filled);
    cJSON_ArrayForEach(each, json_get(*filled, "hidden"))
        note(upstream->secrets_used, json_as_string(each));

    /* Tokens rotate without end, so they are kept apart, where they push out no secret. */
    note(upstream->tokens_used, json_get_string(*filled, "token"));
    if (cJSON_GetArraySize(upstream->tokens_used) > TOKENS_MAX)
        cJSON_DeleteItemFromArray(upstream->tokens_used, 0);
    return 0;
}

static void mask_used(const cJSON *used, struct buf *text)
{
    const cJSON *secret;

    cJSON_ArrayForEach(secret, used) {
        AUTO_BUF struct buf twice = {0};

        mask_overwrite(text, secret->valuestring); /* as JSON spells it */
        if (streq(secret->valuestring, secret->string))
            continue;
        json_escape(&twice, slice_of(secret->valuestring)); /* a tool's text is often JSON too */
        mask_overwrite(text, buf_string(&twice));
        mask_overwrite(text, secret->string);
    }
}

void upstream_mask(const struct upstream *upstream, struct buf *text)
{
    mask_used(upstream->secrets_used, text);
    mask_used(upstream->tokens_used, text);
}
