/* The variables in a client's file. */
#include "controller/base/settings.h"
#include "controller/base/url.h"
#include "controller/features/gateway/cli/mcp_entry.h"
#include "controller/features/gateway/credential.h"
#include "controller/features/gateway/spec.h"
#include "controller/features/gateway/template.h"
#include "lib/base/utf8.h"

#include <ctype.h>

#define REFERENCE_MAX (4 * KIB)

void mcp_note(cJSON *notes, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    AUTO_FREE char *note = xvasprintf(format, args);
    va_end(args);
    json_set_bool(notes, note, true);
}

static void add_text(const struct mcp_template *to, struct slice text)
{
    if (to->place == MCP_PLACE_PATH)
        buf_append(to->out, text);
    else
        template_add_text(to->out, text);
}

/* What decides which program runs, or which host is called, is settled when it is registered. */
static bool must_be_known(const struct mcp_template *to)
{
    return to->place == MCP_PLACE_PATH ||
           (to->place == MCP_PLACE_URL && url_origin_length(buf_string(to->out)) == to->out->len);
}

static void add_unknown(const struct mcp_template *to, const char *name)
{
    AUTO_FREE char *key = template_make_name(slice_of(name));

    if (must_be_known(to))
        mcp_entry_fail(to->entry, ENOENT,
                       "%s has no value here; set it, or write the value in the file", key);
    template_add_placeholder(to->out, key);
}

static void add_known(const struct mcp_template *to, const char *name, struct slice value)
{
    bool plain = !credential_is_likely(slice_of(name), value);

    to->entry->draft->read_shell = true;
    mcp_note(to->entry->notes, "took $%s from this shell", name);
    if (!value.len || must_be_known(to) || (to->place == MCP_PLACE_URL && plain)) {
        add_text(to, value);
        return;
    }
    values_set(to->entry->draft->values, name, value, plain);
    template_add_placeholder(to->out, name);
}

void mcp_variables_add(const struct mcp_template *to, const char *name)
{
    struct slice value = slice_of(getenv(name));

    if (!template_is_name(slice_of(name)))
        mcp_entry_fail(to->entry, EINVAL, "it names a variable that no shell could have");
    else if (!value.data)
        add_unknown(to, name);
    else if (!utf8_is_text(value))
        mcp_entry_fail(to->entry, EINVAL, "the value of $%s is not UTF-8", name);
    else
        add_known(to, name, value);
}

static void add_input(const struct mcp_template *to, const char *id)
{
    const cJSON *input;

    cJSON_ArrayForEach(input, to->entry->inputs) {
        struct slice preset = slice_of(json_get_string(input, "default"));

        if (streq(json_get_string(input, "id"), id) && preset.len &&
            !json_get_bool(input, "password", false)) {
            mcp_note(to->entry->notes, "took the default of the input %s", id);
            add_text(to, preset);
            return;
        }
    }
    add_unknown(to, id);
}

static const char *editor_value(const char *project, const char *name)
{
    if (streq(name, "userHome"))
        return getenv("HOME");
    if (streq(name, "pathSeparator") || streq(name, "/"))
        return "/";
    if (streq(name, "workspaceFolderBasename") && project)
        return basename(project);
    return streq(name, "workspaceFolder") || streq(name, "workspaceRoot") ? project : NULL;
}

/* These two say whether the client reads ${inner} in their way. */
static bool expand_for_editor(const struct mcp_template *to, const char *inner)
{
    const char *value = editor_value(to->entry->draft->folder, inner);

    if (skip_prefix(inner, "env:"))
        mcp_variables_add(to, skip_prefix(inner, "env:"));
    else if (slice_of(skip_prefix(inner, "input:")).len)
        add_input(to, skip_prefix(inner, "input:"));
    else if (value)
        add_text(to, slice_of(value));
    else if (settings_list_has("workspaceFolder*,workspaceRoot,config:*,command:*", inner))
        mcp_entry_fail(to->entry, ENOENT,
                       "only the editor knows ${%.*s}; write its value in the file",
                       SLICE_ARG(slice_of(inner)));
    else
        return false;
    return true;
}

static size_t name_length(struct slice text)
{
    return text.len && isdigit((unsigned char)*text.data)
               ? 0
               : slice_span(text, LETTERS_AND_DIGITS "_");
}

static bool expand_for_shell(const struct mcp_template *to, struct slice inner)
{
    struct slice fallback = slice_skip(inner, name_length(inner));
    bool has_fallback = slice_eat(&fallback, ":-");
    char name[TEMPLATE_NAME_MAX + 1];

    if ((fallback.len && !has_fallback) ||
        !slice_copy(slice_head(inner, name_length(inner)), name, sizeof(name)) || !*name)
        return false;
    bool falls_back = has_fallback && !slice_of(getenv(name)).len;
    if (falls_back && slice_contains(fallback, "{"))
        mcp_entry_fail(to->entry, EINVAL, "the default of $%s holds another variable; set %s", name,
                       name);
    else if (falls_back)
        add_text(to, fallback);
    else if (to->place == MCP_PLACE_ARGUMENT && !getenv(name) && json_get(to->entry->own_env, name))
        return false;
    else
        mcp_variables_add(to, name);
    return true;
}

/* A dollar sign in a password is not worth a note, which would also show a part of it. */
static void note_unexpanded(const struct mcp_template *to, struct slice inner, bool braced)
{
    bool in_word = to->out->len && isalnum((unsigned char)to->out->data[to->out->len - 1]);

    slice_eat(&inner, "env:");
    struct slice name = slice_head(inner, name_length(inner));
    for (size_t i = 0; !braced && i < name.len; i++)
        in_word |= !!islower((unsigned char)name.data[i]);
    if (name.len && (braced || !in_word))
        mcp_note(to->entry->notes, "$%s%.*s%s is passed on as written (--client %s)",
                 braced ? "{" : "", SLICE_ARG(name), braced ? "}" : "", to->entry->client->name);
}

/* `rest` follows a dollar sign. Returns how much of it was a variable, which has been added. */
static size_t expand_one(const struct mcp_template *to, struct slice rest)
{
    const struct mcp_client *client = to->entry->client;
    const char *end =
        slice_starts_with(rest, "{") ? memchr(rest.data, '}', MIN(rest.len, REFERENCE_MAX)) : NULL;
    size_t len = end ? (size_t)(end - rest.data) + 1 : name_length(rest);
    struct slice inner = end ? slice_between(rest, 1, len - 1) : slice_head(rest, len);
    AUTO_FREE char *text = slice_to_string(inner);

    if ((end && client->editor && expand_for_editor(to, text)) ||
        ((end ? client->braces : client->bare) && expand_for_shell(to, inner)))
        return len;
    note_unexpanded(to, inner, end);
    return 0;
}

void mcp_variables_expand(const struct mcp_template *to, struct slice text)
{
    if (!utf8_is_text(text))
        mcp_entry_fail(to->entry, EINVAL, "it holds a NUL character");
    if (to->place == MCP_PLACE_PATH && getenv("HOME") && slice_eat(&text, "~/"))
        buf_printf(to->out, "%s/", getenv("HOME"));
    for (size_t taken; text.len && !to->entry->outcome; text = slice_skip(text, 1 + taken))
        if (!(taken = *text.data == '$' ? expand_one(to, slice_skip(text, 1)) : 0))
            add_text(to, slice_head(text, 1));
    to->entry->outcome = to->entry->outcome ?: buf_check(to->out, "a value", to->entry->err);
}
