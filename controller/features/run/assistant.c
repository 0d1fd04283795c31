#include "controller/features/run/assistant.h"

#include "controller/base/embed.h"
#include "controller/base/settings.h"
#include "lib/base/suggest.h"

#define DEFINITION_VERSION 1
#define DEFINITION_MAX (64 * KIB)
#define NAME_LENGTH_MAX 64

EMBED(claude_json, "controller/features/run/assistants/claude.json");
EMBED(codex_json, "controller/features/run/assistants/codex.json");
EMBED(gemini_json, "controller/features/run/assistants/gemini.json");
EMBED(shell_json, "controller/features/run/assistants/shell.json");

static const struct {
    const char *name, *text;
} built_in[] = {
    {"claude", claude_json},
    {"codex", codex_json},
    {"gemini", gemini_json},
    {"shell", shell_json},
};

static bool is_version(const cJSON *value)
{
    return json_is_int(value) && value->valueint == DEFINITION_VERSION;
}

static bool is_text(const cJSON *value)
{
    return json_as_string(value) && *json_as_string(value);
}

static bool is_variable(const cJSON *value)
{
    return is_text(value) &&
           !value->valuestring[strspn(value->valuestring, LETTERS_AND_DIGITS "_")];
}

static bool all_are(const cJSON *values, bool (*is_right)(const cJSON *value))
{
    const cJSON *value;

    cJSON_ArrayForEach(value, values)
        if (!is_right(value))
            return false;
    return true;
}

static bool is_object(const cJSON *value)
{
    return cJSON_IsObject(value);
}

static bool is_texts(const cJSON *value)
{
    return cJSON_IsArray(value) && value->child && all_are(value, is_text);
}

static bool is_variables(const cJSON *value)
{
    return is_texts(value) && all_are(value, is_variable);
}

static bool is_objects(const cJSON *value)
{
    return is_object(value) && all_are(value, is_object);
}

static const struct member {
    const char *name;
    bool (*is_right)(const cJSON *value);
    const char *should_be;
} members[] = {
    {"version", is_version, "1"},
    {"command", is_texts, "a list of a program and its arguments"},
    {"install", is_text, "a shell command"},
    {"keys", is_variables, "a list of variables' names"},
    {"url", is_text, "the address of the API"},
    {"urlVariable", is_variable, "a variable's name"},
    {"hosts", is_texts, "a list of hosts"},
    {"prepare", is_texts, "a list of lines for the shell"},
    {"settings", is_objects, "an object with an object for each file"},
};

static int check_member(const cJSON *value, struct error *err)
{
    struct suggestion nearest = {.wanted = value->string};

    for (const struct member *member = members; member < members + ARRAY_SIZE(members); member++) {
        if (streq(member->name, value->string))
            return member->is_right(value) ? 0
                                           : error_set(err, EINVAL, "\"%s\" must be %s",
                                                       member->name, member->should_be);
        suggest_offer(&nearest, member->name);
    }
    return error_set(err, EINVAL, "there is no member \"%s\"; did you mean \"%s\"?", value->string,
                     nearest.best);
}

static int check(const cJSON *assistant, struct error *err)
{
    const cJSON *value;
    int r = 0;

    if (!json_get(assistant, "version") || !json_get(assistant, "command"))
        return error_set(err, EINVAL, "a definition is an object with \"version\" and \"command\"");
    cJSON_ArrayForEach(value, assistant)
        r = r ?: check_member(value, err);
    if (r == 0 && json_get(assistant, "keys") && !json_get(assistant, "url"))
        return error_set(err, EINVAL, "\"keys\" needs \"url\", to say where they may be sent");
    return r;
}

static int parse_built_in(const char *name, const char *path, cJSON **assistant, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(built_in); i++)
        if (streq(built_in[i].name, name))
            return json_parse(slice_of(built_in[i].text), assistant, err);
    return error_set(err, CLI_EUSAGE,
                     "unknown assistant \"%s\"; choose claude, codex, gemini or shell, or define "
                     "it in %s",
                     name, path);
}

int assistant_load(const char *name, cJSON **assistant, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/assistants/%s.json", settings.data_dir, name);
    AUTO_JSON cJSON *loaded = NULL;

    if (!*name || strlen(name) > NAME_LENGTH_MAX || name[strspn(name, LETTERS_AND_DIGITS "-_")])
        return error_set(err, CLI_EUSAGE, "name an assistant first, as in `berth run claude`");
    int r = json_load(path, DEFINITION_MAX, &loaded, err);
    if (r == -ENOENT)
        r = parse_built_in(name, path, &loaded, err);
    if (r < 0)
        return r;
    if ((r = check(loaded, err)) < 0)
        return error_wrap(err, r, "%s", path);
    json_set_string(loaded, "name", name);
    *assistant = TAKE_PTR(loaded);
    return 0;
}

const char *assistant_getenv(const char *name)
{
    const char *value = name ? getenv(name) : NULL;

    return value && *value ? value : NULL;
}

const char *assistant_url(const cJSON *assistant)
{
    return assistant_getenv(json_get_string(assistant, "urlVariable"))
               ?: json_get_string(assistant, "url");
}
