#include "controller/base/settings.h"
#include "controller/base/url.h"
#include "controller/features/gateway/credential.h"
#include "controller/features/gateway/spec.h"

#define KEY_NUMBER_ROOM 12
#define PUNCTUATION " !\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"

/* A password, a login, a key or a token may follow these, or just as well a port or a script. */
#define DOUBTFUL_OPTIONS "-p,-u,-k,-t,--user"
#define URL_WITH_USER "*://*@*"

struct extraction {
    cJSON *values;
    cJSON *taken; /* the names that placeholders have */
};

void values_set(cJSON *values, const char *key, struct slice value, bool plain)
{
    json_set(values, key, JSON_OF({"value", json_text(value)}, {"plain", json_bool(plain)}));
}

static char *unused_key(const struct extraction *extraction, struct slice name)
{
    name = slice_skip(name, slice_span(name, "-"));
    AUTO_FREE char *stem =
        template_make_name(slice_head(name, TEMPLATE_NAME_MAX - KEY_NUMBER_ROOM));
    char *key = xstrdup(stem);

    for (unsigned n = 2;
         !*key || json_get(extraction->taken, key) || json_get(extraction->values, key); n++) {
        free(key);
        key = xasprintf("%s-%u", stem, n);
    }
    return key;
}

/* Appends `part` of a template with placeholders for its text. Text between others may be glue. */
static void extract(const struct extraction *extraction, struct buf *out, struct slice name,
                    struct slice part, bool is_credential)
{
    char used[TEMPLATE_NAME_MAX + 1];
    AUTO_BUF struct buf piece = {0};

    for (bool first = true; template_next(&part, &piece, used); first = false) {
        struct slice text = buf_slice(&piece);
        bool alone = first && !*used;

        if (!alone && slice_span(text, PUNCTUATION) == text.len) {
            template_add_text(out, text);
        } else {
            AUTO_FREE char *key = unused_key(extraction, name);

            values_set(extraction->values, key, text,
                       alone ? !is_credential : !credential_is_likely(SLICE_NONE, text));
            template_add_placeholder(out, key);
        }
        if (*used)
            template_add_placeholder(out, used);
        if (is_credential && json_get(extraction->values, used))
            json_set_bool(json_get(extraction->values, used), "plain", false);
        buf_clear(&piece);
    }
}

/* A variable or a header. */
static void extract_member(const struct extraction *extraction, struct buf *out, struct slice name,
                           struct slice template)
{
    struct slice rest = credential_skip_scheme(template);

    buf_append(out, slice_head(template, template.len - rest.len));
    extract(extraction, out, name, rest,
            rest.len < template.len || credential_is_likely(name, rest));
}

static void extract_found(const struct extraction *extraction, struct buf *out,
                          struct slice template, size_t from)
{
    struct credential found = {.value = slice_head(template, from)};

    buf_append(out, found.value);
    while (credential_next(template, &found)) {
        size_t start = (size_t)(found.value.data - template.data);

        buf_append(out, slice_between(template, from, start));
        extract(extraction, out, found.name, found.value, true);
        from = start + found.value.len;
    }
    buf_append(out, slice_skip(template, from));
}

/* Such an argument is kept as privately as a variable, though nothing in it is masked. */
static bool is_doubtful(const char *previous, struct slice template)
{
    AUTO_FREE char *text = slice_to_string(template);

    return text && *text && *text != '-' && !strstr(text, "${") &&
           !credential_next(template, &(struct credential){0}) &&
           (settings_list_has(DOUBTFUL_OPTIONS, previous) ||
            settings_list_has(URL_WITH_USER, text));
}

static void extract_argument(const struct extraction *extraction, struct buf *out,
                             const char *previous, struct slice template)
{
    bool is_option_value =
        *previous == '-' && !strpbrk(previous, "= ") && !slice_starts_with(template, "--");

    if (is_option_value && credential_is_named(slice_of(previous), template))
        extract_member(extraction, out, slice_of(previous), template);
    else if (is_doubtful(previous, template))
        extract(extraction, out, slice_of("argument"), template, false);
    else
        extract_found(extraction, out, template, 0);
}

static void replace_string(cJSON *string, struct buf *text)
{
    cJSON_SetValuestring(string, buf_string(text));
    buf_clear(text);
}

void values_extract(cJSON *spec, cJSON *values)
{
    AUTO_JSON cJSON *taken = spec_secrets(spec);
    const struct extraction extraction = {values, taken};
    const char *url = json_get_string(spec, "url"), *previous = "";
    AUTO_BUF struct buf out = {0};
    cJSON *each;

    json_set_bool(taken, SPEC_CLIENT_SECRET, true);
    cJSON_ArrayForEach(each, json_get(spec, "config"))
        json_set_bool(taken, each->string ?: "", true);
    cJSON_ArrayForEach(each, json_get(spec, url ? "headers" : "env")) {
        if (!json_as_string(each))
            continue;
        extract_member(&extraction, &out, slice_of(each->string), slice_of(each->valuestring));
        replace_string(each, &out);
    }
    cJSON_ArrayForEach(each, json_get(spec, "args")) {
        if (!json_as_string(each))
            continue;
        extract_argument(&extraction, &out, previous, slice_of(each->valuestring));
        replace_string(each, &out);
        previous = each->valuestring;
    }
    if (url) {
        extract_found(&extraction, &out, slice_of(url), url_origin_length(url));
        replace_string(json_get(spec, "url"), &out);
    }
}

static void show_template(cJSON *template, const cJSON *values)
{
    struct slice rest = slice_of(json_as_string(template));
    char key[TEMPLATE_NAME_MAX + 1];
    AUTO_BUF struct buf text = {0};

    if (!rest.len)
        return;
    while (template_next(&rest, &text, key)) {
        if (json_get_bool(json_get(values, key), "plain", false))
            buf_puts(&text, json_get_string(json_get(values, key), "value") ?: "");
        else if (*key)
            template_add_placeholder(&text, key);
    }
    replace_string(template, &text);
}

cJSON *values_show(const cJSON *spec, const cJSON *values)
{
    cJSON *shown = cJSON_Duplicate(spec, true), *each;

    show_template(json_get(shown, "url"), values);
    cJSON_ArrayForEach(each, json_get(shown, json_get(shown, "url") ? "headers" : "env"))
        show_template(each, values);
    cJSON_ArrayForEach(each, json_get(shown, "args"))
        show_template(each, values);
    return shown;
}
