#include "controller/features/gateway/cli/mcp_variables.h"

#include "controller/base/settings.h"
#include "controller/features/gateway/credential.h"
#include "controller/features/gateway/template.h"
#include "controller/features/gateway/url.h"
#include "controller/features/gateway/values.h"
#include "lib/base/utf8.h"

#include <ctype.h>

#define REFERENCE_MAX (4 * KIB)

static const struct mcp_client clients[] = {
    {"claude-code", "*/.mcp.json,*/.claude.json", .braces = true},
    {"claude-desktop", .paths = "*/claude_desktop_config.json"},
    {"codex", .paths = ""},
    {"cursor", "*/.cursor/*.json", .editor = true},
    {"gemini", "*/.gemini/*.json", .bare = true, .braces = true},
    {"vscode", "*/.vscode/*.json,*/Code*/User/*.json", .editor = true},
    {"other", "*", .braces = true, .editor = true},
};

const struct mcp_client *mcp_client_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        if (streq(clients[i].name, name))
            return &clients[i];
    return NULL;
}

const struct mcp_client *mcp_client_of_file(const char *path)
{
    const struct mcp_client *client = clients;

    while (!settings_list_has(client->paths, path))
        client++;
    return client;
}

void mcp_note(cJSON *notes, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    AUTO_FREE char *note = xvasprintf(format, args);
    va_end(args);
    json_set_bool(notes, note, true);
}

static void add_text(enum mcp_place place, struct buf *out, struct slice text)
{
    if (place == MCP_PLACE_PATH)
        buf_append(out, text);
    else
        template_add_text(out, text);
}

/* What decides which program runs, or which host is called, is settled when it is registered. */
static bool must_be_known(enum mcp_place place, struct buf *out)
{
    return place == MCP_PLACE_PATH ||
           (place == MCP_PLACE_URL && url_origin_length(buf_string(out)) == out->len);
}

static int add_unknown(enum mcp_place place, const char *name, struct buf *out, struct error *err)
{
    AUTO_FREE char *key = template_make_name(slice_of(name));

    if (must_be_known(place, out))
        return error_set(err, ENOENT,
                         "%s has no value here; set it, or write the value in the file", key);
    template_add_placeholder(out, key);
    return 0;
}

int mcp_variables_add(struct mcp_variables *variables, enum mcp_place place, const char *name,
                      struct buf *out, struct error *err)
{
    struct slice value = slice_of(getenv(name));

    if (!template_is_name(slice_of(name)))
        return error_set(err, EINVAL, "it names a variable that no shell could have");
    if (!value.data)
        return add_unknown(place, name, out, err);
    if (!utf8_is_text(value))
        return error_set(err, EINVAL, "the value of $%s is not UTF-8", name);
    variables->read_shell = true;
    mcp_note(variables->notes, "took $%s from this shell", name);

    bool plain = !credential_is_likely(slice_of(name), value);
    if (!value.len || must_be_known(place, out) || (place == MCP_PLACE_URL && plain)) {
        add_text(place, out, value);
        return 0;
    }
    values_set(variables->values, name, value, plain);
    template_add_placeholder(out, name);
    return 0;
}

static int add_input(const struct mcp_variables *variables, enum mcp_place place, const char *id,
                     struct buf *out, struct error *err)
{
    const cJSON *input;

    cJSON_ArrayForEach(input, variables->inputs) {
        struct slice preset = slice_of(json_get_string(input, "default"));

        if (streq(json_get_string(input, "id"), id) && preset.len &&
            !json_get_bool(input, "password", false)) {
            mcp_note(variables->notes, "took the default of the input %s", id);
            add_text(place, out, preset);
            return 0;
        }
    }
    return add_unknown(place, id, out, err);
}

static const char *editor_value(const struct mcp_variables *variables, const char *name)
{
    if (streq(name, "userHome"))
        return getenv("HOME");
    if (streq(name, "pathSeparator") || streq(name, "/"))
        return "/";
    if (streq(name, "workspaceFolderBasename") && variables->project)
        return basename(variables->project);
    return streq(name, "workspaceFolder") || streq(name, "workspaceRoot") ? variables->project
                                                                          : NULL;
}

/* These two return 1 if the client reads ${inner} in their way, and 0 if it does not. */
static int expand_for_editor(struct mcp_variables *variables, enum mcp_place place,
                             const char *inner, struct buf *out, struct error *err)
{
    const char *value = editor_value(variables, inner);

    if (skip_prefix(inner, "env:"))
        return mcp_variables_add(variables, place, skip_prefix(inner, "env:"), out, err) ?: 1;
    if (skip_prefix(inner, "input:") && *skip_prefix(inner, "input:"))
        return add_input(variables, place, skip_prefix(inner, "input:"), out, err) ?: 1;
    if (!value && settings_list_has("workspaceFolder*,workspaceRoot,config:*,command:*", inner))
        return error_set(err, ENOENT, "only the editor knows ${%.*s}; write its value in the file",
                         SLICE_ARG(slice_of(inner)));
    add_text(place, out, slice_of(value));
    return value != NULL;
}

static size_t name_length(struct slice text)
{
    size_t len = 0;

    while (len < text.len && (isalpha((unsigned char)text.data[len]) || text.data[len] == '_' ||
                              (len && isdigit((unsigned char)text.data[len]))))
        len++;
    return len;
}

static int expand_for_shell(struct mcp_variables *variables, enum mcp_place place,
                            struct slice inner, struct buf *out, struct error *err)
{
    struct slice fallback = slice_skip(inner, name_length(inner));
    bool has_fallback = slice_eat(&fallback, ":-");
    char name[TEMPLATE_NAME_MAX + 1];

    if ((fallback.len && !has_fallback) ||
        !slice_copy(slice_head(inner, name_length(inner)), name, sizeof(name)) || !*name)
        return 0;
    if (has_fallback && slice_of(getenv(name)).len == 0) {
        if (memchr(fallback.data, '{', fallback.len))
            return error_set(err, EINVAL, "the default of $%s holds another variable; set %s", name,
                             name);
        add_text(place, out, fallback);
        return 1;
    }
    if (place == MCP_PLACE_ARGUMENT && !getenv(name) && json_get(variables->own_env, name))
        return 0;
    return mcp_variables_add(variables, place, name, out, err) ?: 1;
}

/* A dollar sign in a password is not worth a note, which would also show a part of it. */
static void note_unexpanded(const struct mcp_variables *variables, struct slice inner, bool braced,
                            const struct buf *out)
{
    bool in_word = out->len && isalnum((unsigned char)out->data[out->len - 1]);

    slice_eat(&inner, "env:");
    struct slice name = slice_head(inner, name_length(inner));
    for (size_t i = 0; !braced && i < name.len; i++)
        in_word |= !!islower((unsigned char)name.data[i]);
    if (name.len && (braced || !in_word))
        mcp_note(variables->notes, "$%s%.*s%s is passed on as written (--client %s)",
                 braced ? "{" : "", SLICE_ARG(name), braced ? "}" : "", variables->client->name);
}

/* `*rest` follows a dollar sign. Returns 1 if that began a variable, which has then been taken. */
static int expand_one(struct mcp_variables *variables, enum mcp_place place, struct slice *rest,
                      struct buf *out, struct error *err)
{
    const struct mcp_client *client = variables->client;
    const char *end = slice_starts_with(*rest, "{")
                          ? memchr(rest->data, '}', MIN(rest->len, REFERENCE_MAX))
                          : NULL;
    size_t len = end ? (size_t)(end - rest->data) + 1 : name_length(*rest);
    struct slice inner = end ? SLICE(rest->data + 1, len - 2) : slice_head(*rest, len);
    AUTO_FREE char *text = slice_to_string(inner);

    int r = end && client->editor ? expand_for_editor(variables, place, text, out, err) : 0;
    if (r == 0 && (end ? client->braces : client->bare))
        r = expand_for_shell(variables, place, inner, out, err);
    if (r == 0)
        note_unexpanded(variables, inner, end, out);
    else
        *rest = slice_skip(*rest, len);
    return r;
}

int mcp_variables_expand(struct mcp_variables *variables, enum mcp_place place, struct slice text,
                         struct buf *out, struct error *err)
{
    if (!utf8_is_text(text))
        return error_set(err, EINVAL, "it holds a NUL character");
    if (place == MCP_PLACE_PATH && getenv("HOME") && slice_eat(&text, "~/"))
        buf_printf(out, "%s/", getenv("HOME"));
    while (text.len) {
        struct slice first = slice_head(text, 1);

        text = slice_skip(text, 1);
        int r = *first.data == '$' ? expand_one(variables, place, &text, out, err) : 0;
        if (r < 0)
            return r;
        if (r == 0)
            add_text(place, out, first);
    }
    return buf_check(out, "a value", err);
}
