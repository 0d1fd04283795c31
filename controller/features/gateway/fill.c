/* Puts secrets and config values in a server's templates, for the gateway's process to use. */
#include "controller/base/mask.h"
#include "controller/features/gateway/credential.h"
#include "controller/features/gateway/oauth.h"
#include "controller/features/gateway/registry.h"

#define MASKED_LENGTH_MIN 8 /* anything shorter could be an ordinary word, or a part of JSON */
#define MASKED_MIXED_MIN 6  /* unless it has both letters and digits */
#define URL_CHARACTERS LETTERS_AND_DIGITS "-._~%+=/:@!$*,;"

struct filling {
    const struct registration *registration;
    const cJSON *config;
    cJSON *hidden;
};

/* Whether a secret is distinct enough to be starred out wherever it stands. */
static bool can_hide(const char *value)
{
    size_t len = strlen(value);

    return len >= MASKED_LENGTH_MIN || (len >= MASKED_MIXED_MIN && strpbrk(value, "0123456789") &&
                                        value[strspn(value, "0123456789.")]);
}

static void hide(cJSON *hidden, const char *value)
{
    if (value && can_hide(value)) {
        mask_add_secret(value);
        json_append_string(hidden, value);
    }
}

/* A server may repeat only the password of a URL that it was given. */
static void hide_credential(cJSON *hidden, const char *value)
{
    mask_add_secret(value);
    hide(hidden, credential_skip_scheme(slice_of(value)).data);
    for (struct credential found = {0}; credential_next(slice_of(value), &found);) {
        AUTO_FREE char *part = slice_to_string(found.value);

        hide(hidden, part);
    }
}

/* Sets *too_short for a credential that cannot be masked by itself. */
static int fill_secret(const struct filling *filling, const char *key, bool in_url, struct buf *out,
                       bool *too_short, struct error *err)
{
    AUTO_FREE char *value = NULL;

    int r = registry_secret_get(filling->registration, key, &value, err);
    if (r < 0)
        return r;
    if (!registry_secret_is_plain(filling->registration, key)) {
        hide_credential(filling->hidden, value);
        *too_short |= !can_hide(value);
    }
    for (const char *c = value; *c; c++)
        buf_printf(out, in_url && !strchr(URL_CHARACTERS, *c) ? "%%%02X" : "%c", (unsigned char)*c);
    return 0;
}

static int fill(const struct filling *filling, cJSON *template, bool is_url, struct error *err)
{
    const cJSON *declared = json_get(filling->registration->spec, "config");
    struct slice rest = slice_of(json_as_string(template));
    AUTO_BUF struct buf out = {0};
    char name[TEMPLATE_NAME_MAX + 1];
    bool too_short = false;
    int r = 0;

    while (r == 0 && template_next(&rest, &out, name) && *name) {
        const char *value =
            json_get_string(filling->config, name) ?: json_get_string(declared, name);

        if (!json_get(declared, name))
            r = fill_secret(filling, name, is_url, &out, &too_short, err);
        else if (!value)
            r = error_set(err, ENOKEY, "it needs a value for %s; set that with mcp-config-set",
                          name);
        else
            buf_puts(&out, value);
    }
    if (r == 0 && too_short)
        hide(filling->hidden, buf_string(&out));
    cJSON_SetValuestring(template, buf_string(&out));
    return r ?: buf_check(&out, "the filled template", err);
}

/* Adds an array's strings to `list` as they are, and an object's as NAME=value. */
static cJSON *add_words(cJSON *list, const cJSON *strings)
{
    const cJSON *each;

    cJSON_ArrayForEach(each, strings)
        cJSON_AddItemToArray(list, json_format("%s%s%s", each->string ?: "",
                                               each->string ? "=" : "", each->valuestring));
    return list;
}

/* The controller's own environment holds the owner's tokens, so nearly none of it is passed on. */
static cJSON *clean_environment(const cJSON *spec)
{
    static const char *const kept[] = {"PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR"};
    cJSON *list = cJSON_CreateArray();

    for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
        const char *value = (i == 0 ? json_get_string(spec, "path") : NULL) ?: getenv(kept[i]);

        if (value && !json_get(json_get(spec, "env"), kept[i]))
            cJSON_AddItemToArray(list, json_format("%s=%s", kept[i], value));
    }
    return list;
}

static int list_words(cJSON *spec, struct error *err)
{
    const char *command = json_get_string(spec, "command");
    cJSON *args = json_strings((const char *[]){command, NULL});
    cJSON *env = command ? clean_environment(spec) : cJSON_CreateArray();

    int r = command ? program_check(spec, err) : 0;
    json_set(spec, "args", add_words(args, json_get(spec, "args")));
    json_set(spec, "env", add_words(env, json_get(spec, "env")));
    return r;
}

int fill_spec(struct registration *registration, const cJSON *config, const char *rejected,
              cJSON **filled, struct error *err)
{
    static const char *const keys[] = {"args", "env", "headers"};
    AUTO_JSON cJSON *spec =
        JSON_SET(cJSON_Duplicate(registration->spec, true), {"hidden", cJSON_CreateArray()});
    const struct filling filling = {registration, config, json_get(spec, "hidden")};
    cJSON *url = json_get(spec, "url"), *template;
    AUTO_FREE char *token = NULL;

    int r = url ? fill(&filling, url, true, err) : 0;
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        cJSON_ArrayForEach(template, json_get(spec, keys[i]))
            r = r ?: fill(&filling, template, false, err);
    if (r < 0 ||
        (r = url ? oauth_token(registration, rejected, &token, err) : list_words(spec, err)) < 0)
        return r;
    hide(filling.hidden, token);
    json_set_string(spec, "token", token);
    *filled = TAKE_PTR(spec);
    return 0;
}

int fill_url(const struct registration *registration, cJSON *url, struct error *err)
{
    AUTO_JSON cJSON *hidden = cJSON_CreateArray();

    return fill(&(struct filling){registration, NULL, hidden}, url, true, err);
}
