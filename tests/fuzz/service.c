/* Service files. The input is one, and also the fields of a definition: command, cwd, env. */
#include "agent/services/definition.h"
#include "lib/base/utf8.h"
#include "tests/fuzz/support/fuzz.h"

/* NULL if it is refused. */
static struct definition *parse(struct slice text)
{
    struct definition *definition = NULL;
    struct error err = {""};

    int r = definition_parse(text, &definition, &err);
    ensure(r == 0 ? definition && *definition->command : !definition && *err.message);
    return definition;
}

static void ensure_reads_as(struct slice text, const struct definition *expected)
{
    AUTO_DEFINITION struct definition *read = parse(text);

    ensure(expected ? read && definition_equal(read, expected) : !read);
}

static void survives_printing(const struct definition *definition)
{
    AUTO_BUF struct buf text = {0};

    definition_print(&text, definition);
    ensure_reads_as(fuzz_copy(buf_slice(&text)), definition);
}

static void any_definition_survives_printing(struct slice fields)
{
    AUTO_DEFINITION struct definition *definition = definition_new();
    struct slice command = fuzz_take_field(&fields), cwd = fuzz_take_field(&fields);
    struct error err;

    definition->command = slice_to_string(command);
    definition->cwd = cwd.len ? slice_to_string(cwd) : NULL;
    while (fields.len) {
        const char *name = fuzz_string(fuzz_take_field(&fields));

        definition_add_env(definition, name, fuzz_string(fuzz_take_field(&fields)), &err);
        definition_add_after(definition, name, &err);
    }
    if (command.len)
        survives_printing(definition);
}

void fuzz(struct slice input)
{
    AUTO_DEFINITION struct definition *definition = parse(input);

    if (definition)
        survives_printing(definition);
    if (!utf8_is_text(input))
        return;
    if (!fuzz_has_any(input, "\r")) {
        ensure_reads_as(fuzz_replace(input, "\n", "\r\n"), definition);
        ensure_reads_as(fuzz_replace(input, "\n", "\r"), definition);
    }
    any_definition_survives_printing(input);
}
