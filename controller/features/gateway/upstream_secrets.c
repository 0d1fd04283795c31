/* Secrets on their way to a server, and keeping them from coming back. */
#include "controller/base/mask.h"
#include "controller/features/gateway/credential.h"
#include "controller/features/gateway/transport.h"

#define MASKED_LENGTH_MIN 8 /* anything shorter could be an ordinary word, or a part of JSON */
#define MASKED_MIXED_MIN 6  /* unless it has both letters and digits */
#define TOKENS_MAX 64

static bool can_be_masked(const char *value)
{
    size_t len = strlen(value);

    return len >= MASKED_LENGTH_MIN || (len >= MASKED_MIXED_MIN && strpbrk(value, "0123456789") &&
                                        value[strspn(value, "0123456789.")]);
}

static void note(cJSON *used, const char *value)
{
    AUTO_BUF struct buf escaped = {0};

    if (!value || !can_be_masked(value) || json_get(used, value))
        return;
    mask_add_secret(value);
    json_escape(&escaped, slice_of(value));
    json_set_text(used, value, buf_slice(&escaped));
}

/* Tokens rotate without end, so they are kept apart, where they push out no secret. */
void upstream_note_token(struct upstream *upstream, const char *token)
{
    note(upstream->tokens_used, token);
    if (cJSON_GetArraySize(upstream->tokens_used) > TOKENS_MAX)
        cJSON_DeleteItemFromArray(upstream->tokens_used, 0);
}

/* A server may repeat only the password of a URL that it was given. */
static void note_credential(struct upstream *upstream, const char *value)
{
    struct credential found;

    note(upstream->secrets_used, credential_skip_scheme(slice_of(value)).data);
    for (size_t from = 0; credential_find(slice_of(value), from, &found);
         from = (size_t)(found.value.data - value) + found.value.len) {
        AUTO_FREE char *part = slice_to_string(found.value);

        note(upstream->secrets_used, part);
    }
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

/* Sets *too_short for a credential that cannot be masked by itself. */
static int fill_secret(struct upstream *upstream, const char *key, struct buf *out, bool *too_short,
                       struct error *err)
{
    AUTO_FREE char *value = NULL;

    int r = registry_secret_get(upstream->registration, key, &value, err);
    if (r < 0)
        return r;
    if (!registry_secret_is_plain(upstream->registration, key)) {
        note_credential(upstream, value);
        *too_short |= !can_be_masked(value);
    }
    buf_puts(out, value);
    return 0;
}

int upstream_fill(struct upstream *upstream, const char *template, struct buf *out,
                  struct error *err)
{
    const cJSON *declared = json_get(upstream->registration->spec, "config");
    struct slice rest = slice_of(template);
    char name[TEMPLATE_NAME_MAX + 1];
    bool too_short = false;
    int r = 0;

    while (r == 0 && template_next(&rest, out, name) && *name) {
        const char *value =
            json_get_string(upstream->config, name) ?: json_get_string(declared, name);

        if (!json_get(declared, name))
            r = fill_secret(upstream, name, out, &too_short, err);
        else if (!value)
            r = error_set(err, ENOKEY, "it needs a value for %s; set that with mcp-config-set",
                          name);
        else
            buf_puts(out, value);
    }
    if (r == 0 && too_short)
        note(upstream->secrets_used, buf_string(out));
    return r ?: buf_check(out, "the filled template", err);
}
