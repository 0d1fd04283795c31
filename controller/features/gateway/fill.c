#include "controller/features/gateway/fill.h"

#include "controller/base/mask.h"
#include "controller/features/gateway/credential.h"
#include "controller/features/gateway/oauth.h"
#include "controller/features/gateway/program.h"

#define MASKED_LENGTH_MIN 8 /* anything shorter could be an ordinary word, or a part of JSON */
#define MASKED_MIXED_MIN 6  /* unless it has both letters and digits */

struct filling {
    const struct registration *registration;
    const cJSON *config;
    cJSON *hidden;
};

bool fill_can_hide(const char *value)
{
    size_t len = strlen(value);

    return len >= MASKED_LENGTH_MIN || (len >= MASKED_MIXED_MIN && strpbrk(value, "0123456789") &&
                                        value[strspn(value, "0123456789.")]);
}

static void hide(cJSON *hidden, const char *value)
{
    if (!value || !fill_can_hide(value))
        return;
    mask_add_secret(value);
    json_append_string(hidden, value);
}

/* A server may repeat only the password of a URL that it was given. */
static void hide_credential(cJSON *hidden, const char *value)
{
    struct credential found;

    hide(hidden, credential_skip_scheme(slice_of(value)).data);
    for (size_t from = 0; credential_find(slice_of(value), from, &found);
         from = (size_t)(found.value.data - value) + found.value.len) {
        AUTO_FREE char *part = slice_to_string(found.value);

        hide(hidden, part);
    }
}

/* Sets *too_short for a credential that cannot be masked by itself. */
static int fill_secret(const struct filling *filling, const char *key, struct buf *out,
                       bool *too_short, struct error *err)
{
    AUTO_FREE char *value = NULL;

    int r = registry_secret_get(filling->registration, key, &value, err);
    if (r < 0)
        return r;
    if (!registry_secret_is_plain(filling->registration, key)) {
        hide_credential(filling->hidden, value);
        *too_short |= !fill_can_hide(value);
    }
    buf_puts(out, value);
    return 0;
}

static int fill(const struct filling *filling, cJSON *template, struct error *err)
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
            r = fill_secret(filling, name, &out, &too_short, err);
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
static void add_words(cJSON *list, const cJSON *strings)
{
    const cJSON *each;

    cJSON_ArrayForEach(each, strings) {
        AUTO_FREE char *word =
            xasprintf("%s%s%s", each->string ?: "", each->string ? "=" : "", each->valuestring);

        json_append_string(list, word);
    }
}

/* The controller's own environment holds the owner's tokens, so nearly none of it is passed on. */
static cJSON *clean_environment(const cJSON *spec)
{
    static const char *const kept[] = {"PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR"};
    cJSON *list = cJSON_CreateArray();

    for (size_t i = 0; i < ARRAY_SIZE(kept); i++) {
        const char *value = (i == 0 ? json_get_string(spec, "path") : NULL) ?: getenv(kept[i]);
        AUTO_FREE char *entry = xasprintf("%s=%s", kept[i], value ?: "");

        if (value && !json_get(json_get(spec, "env"), kept[i]))
            json_append_string(list, entry);
    }
    return list;
}

/* The URL has been filled once already, unescaped, so that its secrets are hidden. */
static int fill_remote(struct registration *registration, const cJSON *spec, const char *rejected,
                       cJSON *filled, struct error *err)
{
    AUTO_FREE char *url = NULL, *token = NULL;

    int r =
        registry_url(registration, &url, err) ?: oauth_token(registration, rejected, &token, err);
    mask_add_secret(token);
    json_set_string(filled, "url", url);
    json_set_string(filled, "token", token);
    json_set(filled, "headers",
             cJSON_Duplicate(json_get(spec, "headers"), true) ?: cJSON_CreateObject());
    json_set_bool(filled, "anyAddress", json_get_bool(spec, "skipSsrfCheck", false));
    return r;
}

static int fill_local(const cJSON *spec, cJSON *filled, struct error *err)
{
    const char *command = json_get_string(spec, "command");
    cJSON *args = cJSON_AddArrayToObject(filled, "args");
    cJSON *env = command ? clean_environment(spec) : cJSON_CreateArray();

    json_set(filled, "env", env);
    if (command) {
        json_append_string(args, command);
        json_set_string(filled, "dir", json_get_string(spec, "dir") ?: "/");
    }
    add_words(args, json_get(spec, "args"));
    add_words(env, json_get(spec, "env"));
    return command ? program_check(spec, err) : 0;
}

int fill_spec(struct registration *registration, const cJSON *config, const char *rejected,
              cJSON *filled, struct error *err)
{
    static const char *const keys[] = {"args", "env", "headers"};
    const struct filling filling = {registration, config, cJSON_AddArrayToObject(filled, "hidden")};
    AUTO_JSON cJSON *spec = cJSON_Duplicate(registration->spec, true);
    cJSON *url = json_get(spec, "url"), *template;

    int r = url ? fill(&filling, url, err) : 0;
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
        cJSON_ArrayForEach(template, json_get(spec, keys[i]))
            r = r ?: fill(&filling, template, err);
    if (r < 0)
        return r;
    return url ? fill_remote(registration, spec, rejected, filled, err)
               : fill_local(spec, filled, err);
}
