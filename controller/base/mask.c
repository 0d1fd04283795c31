#include "controller/base/mask.h"

#include "controller/base/settings.h"
#include "lib/base/output.h"

#define MASK "***"
#define SECRET_MIN 6
#define SECRETS_MAX 1024
#define SECRETS_LASTING 256
#define URL_USERINFO_MAX 512

#define JSON_BUDGET (16 * KIB)
#define JSON_STRING_MAX (8 * KIB)
#define JSON_STRING_MIN 128
#define JSON_KEY_MAX 128
#define JSON_NESTING_MAX 8

/* A longer string is not even read, since its ends could not be masked without the rest. */
#define JSON_STRING_READ_MAX (256 * KIB)

#define SECRET_NAMES                                                                               \
    "*token,*secret,*password,*passwd,*passphrase,*_pass,*_pwd,*api[_-]key,*apikey,*access_key,"   \
    "*secret_key,*private_key,authorization,download_url"

/* The first stay, as the HTTP token must. The rest are a ring, where the oldest gives way. */
static char *secrets[SECRETS_MAX];
static size_t secret_count;

void mask_add_secret(const char *secret)
{
    if (!secret || strlen(secret) < SECRET_MIN)
        return;
    for (size_t i = 0; i < MIN(secret_count, SECRETS_MAX); i++)
        if (streq(secrets[i], secret))
            return;
    char **slot = &secrets[secret_count < SECRETS_MAX
                               ? secret_count
                               : SECRETS_LASTING + (secret_count - SECRETS_MAX) %
                                                       (SECRETS_MAX - SECRETS_LASTING)];
    secret_count++;
    free(*slot);
    *slot = xstrdup(secret);
}

/* `hidden` has a flag for each byte of `text`, so that secrets which overlap are all covered. */
static void hide_secret(struct slice text, const char *secret, char *hidden)
{
    size_t len = strlen(secret);

    for (const char *at = text.data;
         (at = memmem(at, text.len - (size_t)(at - text.data), secret, len)); at++)
        memset(hidden + (at - text.data), true, len);
}

static void hide_url_credentials(struct slice text, char *hidden)
{
    for (const char *at = text.data;
         (at = memmem(at, text.len - (size_t)(at - text.data), "://", 3));) {
        at += 3;
        struct slice rest =
            slice_head(slice_skip(text, (size_t)(at - text.data)), URL_USERINFO_MAX);

        for (size_t i = 0; i < rest.len && !strchr("/ \t\r\n\"'", rest.data[i]); i++)
            if (rest.data[i] == '@')
                memset(hidden + (at - text.data), true, i);
    }
}

/* A client's token, of which only a hash is kept (auth/grant.h), is known by its form. */
static void hide_client_tokens(struct slice text, char *hidden)
{
    static const char prefix[] = CLIENT_TOKEN_PREFIX;

    for (const char *at = text.data;
         (at = memmem(at, text.len - (size_t)(at - text.data), prefix, strlen(prefix)));) {
        at += strlen(prefix);
        size_t digits = slice_span(slice_skip(text, (size_t)(at - text.data)), "0123456789abcdef");

        if (digits >= CLIENT_TOKEN_DIGITS)
            memset(hidden + (at - text.data), true, digits);
    }
}

static void append_masked(struct buf *out, struct slice text)
{
    AUTO_FREE char *hidden = xcalloc(text.len, 1);

    if (text.len == 0)
        return;
    for (size_t i = 0; i < MIN(secret_count, SECRETS_MAX); i++)
        hide_secret(text, secrets[i], hidden);
    hide_url_credentials(text, hidden);
    hide_client_tokens(text, hidden);

    for (size_t at = 0; at < text.len;) {
        const char *change = memchr(hidden + at, !hidden[at], text.len - at);
        size_t end = change ? (size_t)(change - hidden) : text.len;

        buf_append(out, hidden[at] ? slice_of(MASK) : SLICE(text.data + at, end - at));
        at = end;
    }
}

void mask_overwrite(struct buf *text, const char *secret)
{
    size_t len = slice_of(secret).len;

    for (char *at = text->data;
         len && at && (at = memmem(at, text->len - (size_t)(at - text->data), secret, len));
         at += len)
        memset(at, '*', len);
}

cJSON *mask_text(struct slice text, size_t max)
{
    AUTO_BUF struct buf masked = {0}, cut = {0};

    append_masked(&masked, text);
    output_cut(&cut, buf_slice(&masked), max);
    return json_text(buf_slice(&cut));
}

static cJSON *copy_string(struct slice value, size_t max)
{
    AUTO_BUF struct buf text = {0};

    if (value.len > JSON_STRING_READ_MAX)
        buf_printf(&text, "[%zu bytes]", value.len);
    else
        json_unquote(&text, value);
    return mask_text(buf_slice(&text), max);
}

static cJSON *copy_value(struct slice value, unsigned depth, size_t *budget);

static cJSON *copy_container(struct slice value, unsigned depth, size_t *budget)
{
    bool is_object = json_kind(value) == JSON_OBJECT;
    cJSON *copy = is_object ? cJSON_CreateObject() : cJSON_CreateArray();
    struct slice key, item;

    /* Past the budget, the arguments themselves still get a line each: one may be the command. */
    for (size_t count = 0; json_next(&value, &key, &item); count++) {
        AUTO_JSON cJSON *name = is_object ? copy_string(key, JSON_KEY_MAX) : NULL;
        bool enough = *budget == 0 && (depth > 0 || count >= JSON_STRING_MIN);
        cJSON *member;

        *budget -= MIN(*budget, key.len + 1);
        if (enough)
            member = cJSON_CreateString("[and more]");
        else if (name && settings_list_has(SECRET_NAMES, name->valuestring))
            member = cJSON_CreateString(MASK);
        else
            member = copy_value(item, depth + 1, budget);
        if (name)
            json_set(copy, name->valuestring, member);
        else
            cJSON_AddItemToArray(copy, member);
        if (enough)
            break;
    }
    return copy;
}

static cJSON *copy_value(struct slice value, unsigned depth, size_t *budget)
{
    enum json_kind kind = json_kind(value);
    size_t max = MAX(MIN(*budget, JSON_STRING_MAX), JSON_STRING_MIN);
    char literal[JSON_STRING_MIN];

    if ((kind == JSON_OBJECT || kind == JSON_ARRAY) && depth < JSON_NESTING_MAX)
        return copy_container(value, depth, budget);
    *budget -= MIN(*budget, MIN(value.len, max));
    if (kind == JSON_STRING)
        return copy_string(value, max);
    if (kind != JSON_OBJECT && kind != JSON_ARRAY && value.len &&
        slice_copy(value, literal, sizeof(literal)))
        return cJSON_CreateRaw(literal);
    return value.len ? cJSON_CreateString("[left out]") : cJSON_CreateNull();
}

cJSON *mask_json(struct slice value)
{
    size_t budget = JSON_BUDGET;

    return copy_value(value, 0, &budget);
}
