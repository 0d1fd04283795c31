#include "agent/services/definition.h"

#include "lib/base/charset.h"
#include "lib/base/utf8.h"

#include <ctype.h>

#define FORMAT_VERSION 1
#define NO_BREAK_SPACE "\xc2\xa0"

static const char *const restart_names[CONTROL_RESTARTS] = {
    [CONTROL_RESTART_ON_FAILURE] = "on-failure",
    [CONTROL_RESTART_ALWAYS] = "always",
    [CONTROL_RESTART_NEVER] = "never",
};

struct definition *definition_new(void)
{
    struct definition *definition = NEW(struct definition);

    definition->env = cJSON_CreateObject();
    definition->after = cJSON_CreateArray();
    return definition;
}

void definition_free(struct definition *definition)
{
    if (!definition)
        return;
    free(definition->command);
    free(definition->cwd);
    cJSON_Delete(definition->env);
    cJSON_Delete(definition->after);
    free(definition);
}

int definition_check_name(const char *name, struct error *err)
{
    if (control_name_is_valid(name))
        return 0;
    return error_set(err, EINVAL,
                     "\"%.*s\" cannot name a service: use up to %d lower-case letters, digits, "
                     "'.', '_' and '-', beginning with a letter or a digit",
                     SLICE_ARG(slice_of(name)), CONTROL_NAME_MAX - 1);
}

/* Also of no-break spaces, which text copied from a web page has. */
static struct slice trim(struct slice text)
{
    for (;;) {
        text = slice_trim(text);
        if (slice_ends_with(text, NO_BREAK_SPACE))
            text.len -= strlen(NO_BREAK_SPACE);
        else if (!slice_eat(&text, NO_BREAK_SPACE))
            return text;
    }
}

/* Whether they are the same word, in any case and with '-' or '_'. */
static bool spells(struct slice text, const char *word)
{
    if (text.len != strlen(word))
        return false;
    for (size_t i = 0; i < text.len; i++) {
        bool both_join = strchr("-_", word[i]) && (text.data[i] == '-' || text.data[i] == '_');

        if (!both_join && tolower((unsigned char)text.data[i]) != word[i])
            return false;
    }
    return true;
}

int definition_set_restart(struct definition *definition, struct slice policy, struct error *err)
{
    for (unsigned i = 0; i < CONTROL_RESTARTS; i++) {
        if (spells(policy, restart_names[i])) {
            definition->restart = i;
            return 0;
        }
    }
    return error_set(err, EINVAL, "restart must be always, on-failure or never, not \"%.*s\"",
                     SLICE_ARG(policy));
}

int definition_add_env(struct definition *definition, const char *name, const char *value,
                       struct error *err)
{
    bool valid = *name != '\0';

    for (const char *c = name; *c; c++)
        valid &= isalnum((unsigned char)*c) || strchr("_.-", *c);
    if (!valid)
        return error_set(err, EINVAL, "\"%.*s\" cannot name an environment variable",
                         SLICE_ARG(slice_of(name)));
    json_set_string(definition->env, name, value);
    return 0;
}

int definition_add_after(struct definition *definition, const char *name, struct error *err)
{
    int r = definition_check_name(name, err);

    if (r == 0)
        json_append_string(definition->after, name);
    return r;
}

/* Returns a string for the caller to free. A command's single quotes are the shell's business. */
static char *unquote(struct slice value, bool is_command)
{
    AUTO_JSON cJSON *tree = NULL;

    if (slice_starts_with(value, "\"") && json_parse(value, &tree, IGNORE_ERROR) == 0 &&
        json_as_string(tree))
        return xstrdup(json_as_string(tree));
    if (!is_command && slice_starts_with(value, "'") && value.len > 1 &&
        memchr(value.data + 1, '\'', value.len - 1) == value.data + value.len - 1)
        value = SLICE(value.data + 1, value.len - 2);
    return slice_to_string(value);
}

static int read_version(UNUSED struct definition *definition, struct slice value, struct error *err)
{
    int64_t version;

    if (slice_to_int(value, FORMAT_VERSION, FORMAT_VERSION, &version) == 0)
        return 0;
    return error_set(err, ENOTSUP,
                     "this Berth reads version %d, not \"%.*s\"; upgrade the workspace",
                     FORMAT_VERSION, SLICE_ARG(value));
}

static int read_command(struct definition *definition, struct slice value, struct error *err)
{
    AUTO_FREE char *typed = slice_to_string(value);
    const char *space = strstr(typed, NO_BREAK_SPACE);

    if (space && space < typed + strcspn(typed, " \t\"'="))
        return error_set(err, EINVAL,
                         "the command has no-break spaces, as text from a web page does; type "
                         "them again");
    definition->command = unquote(value, true);
    return 0;
}

static int read_cwd(struct definition *definition, struct slice value, UNUSED struct error *err)
{
    definition->cwd = unquote(value, false);
    return 0;
}

static int read_env(struct definition *definition, struct slice value, struct error *err)
{
    AUTO_FREE char *assignment = unquote(value, false);
    struct slice name;

    value = slice_of(assignment);
    if (!strchr(assignment, '=') || !slice_split(&value, '=', &name))
        return error_set(err, EINVAL, "write it as env = NAME=value");

    AUTO_FREE char *name_text = slice_to_string(trim(name));
    AUTO_FREE char *value_text = unquote(trim(value), false);
    return definition_add_env(definition, name_text, value_text, err);
}

static int read_port(struct definition *definition, struct slice value, struct error *err)
{
    int64_t port;

    if (slice_to_int(value, 1, UINT16_MAX, &port) < 0)
        return error_set(err, EINVAL, "ready_port must be a number from 1 to 65535, not \"%.*s\"",
                         SLICE_ARG(value));
    definition->ready_port = (uint16_t)port;
    return 0;
}

static int read_after(struct definition *definition, struct slice value, struct error *err)
{
    AUTO_FREE char *names = slice_to_string(value);
    char *rest = names;
    int r = 0;

    for (const char *name; r == 0 && (name = strtok_r(rest, " \t,", &rest));)
        r = definition_add_after(definition, name, err);
    return r;
}

static const struct key {
    const char *name;
    int (*read)(struct definition *definition, struct slice value, struct error *err);
    bool repeats;
    bool free_text; /* '#' and quotes may be part of the value */
} keys[] = {
    {"version", read_version, false, false},
    {"command", read_command, false, true},
    {"cwd", read_cwd, false, true},
    {"env", read_env, true, true},
    {"restart", definition_set_restart, false, false},
    {"ready_port", read_port, false, false},
    {"after", read_after, true, false},
};

static int read_value(const struct key *key, struct definition *definition, struct slice value,
                      struct error *err)
{
    struct slice before_comment = SLICE("", 0);

    if (key->free_text)
        return value.len ? key->read(definition, value, err) : 0;
    slice_split(&value, '#', &before_comment);
    AUTO_FREE char *word = unquote(trim(before_comment), false);
    return *word ? key->read(definition, slice_of(word), err) : 0;
}

static int read_line(struct definition *definition, struct slice line, unsigned *seen,
                     struct error *err)
{
    struct slice name;

    if (!utf8_is_text(line))
        return error_set(err, EILSEQ, "it is not UTF-8 text; save the file as UTF-8");
    if (!memchr(line.data, '=', line.len) || !slice_split(&line, '=', &name))
        return error_set(err, EINVAL, "expected key = value, not \"%.*s\"", SLICE_ARG(line));
    name = trim(name);

    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        if (!spells(name, keys[i].name))
            continue;
        if ((*seen & 1U << i) && !keys[i].repeats)
            return error_set(err, EINVAL, "%s is set twice; remove one", keys[i].name);
        *seen |= 1U << i;
        return read_value(&keys[i], definition, trim(line), err);
    }
    return error_set(
        err, EINVAL,
        "\"%.*s\" is none of command, cwd, env, restart, ready_port, after and version",
        SLICE_ARG(name));
}

int definition_parse(struct slice text, struct definition **result, struct error *err)
{
    AUTO_DEFINITION struct definition *definition = definition_new();
    AUTO_BUF struct buf decoded = {0};
    struct slice line;
    unsigned seen = 0;

    if (charset_decode_marked(text, &decoded, err) < 0)
        return -EILSEQ;
    text = buf_slice(&decoded);

    char line_end = memchr(text.data, '\n', text.len) ? '\n' : '\r';
    for (int number = 1; slice_split(&text, line_end, &line); number++) {
        line = trim(line);
        if (!line.len || slice_starts_with(line, "#") || slice_starts_with(line, ";"))
            continue;

        int r = read_line(definition, line, &seen, err);
        if (r < 0)
            return error_wrap(err, r, "line %d", number);
    }
    if (!definition->command || !*definition->command)
        return error_set(err, EINVAL, "it has no line command = ...");
    *result = TAKE_PTR(definition);
    return 0;
}

static void print_value(struct buf *out, const char *value)
{
    struct slice text = slice_of(value);

    if (strpbrk(value, "\r\n") || strstr(value, NO_BREAK_SPACE) || trim(text).len != text.len ||
        *value == '"' || *value == '\'') {
        AUTO_JSON cJSON *quoted = cJSON_CreateString(value);

        json_print(out, quoted);
    } else {
        buf_append(out, text);
    }
    buf_putc(out, '\n');
}

void definition_print(struct buf *out, const struct definition *definition)
{
    const cJSON *item;

    buf_printf(out, "version = %d\ncommand = ", FORMAT_VERSION);
    print_value(out, definition->command);
    if (definition->cwd) {
        buf_puts(out, "cwd = ");
        print_value(out, definition->cwd);
    }
    cJSON_ArrayForEach(item, definition->env) {
        buf_printf(out, "env = %s=", item->string);
        print_value(out, json_as_string(item));
    }
    buf_printf(out, "restart = %s\n", restart_names[definition->restart]);
    if (definition->ready_port)
        buf_printf(out, "ready_port = %u\n", definition->ready_port);
    cJSON_ArrayForEach(item, definition->after)
        buf_printf(out, "after = %s\n", json_as_string(item));
}

bool definition_equal(const struct definition *a, const struct definition *b)
{
    return streq(a->command, b->command) && streq(a->cwd, b->cwd) && a->restart == b->restart &&
           a->ready_port == b->ready_port && cJSON_Compare(a->env, b->env, true) &&
           cJSON_Compare(a->after, b->after, true);
}
