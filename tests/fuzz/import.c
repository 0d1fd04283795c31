/* A server in an MCP client's file, on its way to a spec; or, if it is not JSON, one argument. */
#include "controller/features/gateway/cli/mcp_entry.h"
#include "controller/features/gateway/spec.h"
#include "lib/base/utf8.h"
#include "tests/fuzz/support/fuzz.h"

#define INPUT_MAX (4 * KIB)

/* With credentials in place as well. */
static cJSON *fill(const cJSON *spec, const cJSON *values)
{
    AUTO_JSON cJSON *all = cJSON_Duplicate(values, true);
    cJSON *each;

    cJSON_ArrayForEach(each, all)
        json_set_bool(each, "plain", true);
    return values_show(spec, all);
}

/* Taking the values out loses nothing. */
static void check_extraction(cJSON *spec, cJSON *values)
{
    AUTO_JSON cJSON *before = fill(spec, values);

    values_extract(spec, values);
    AUTO_JSON cJSON *after = fill(spec, values);
    ensure(fuzz_same_tree(before, after));
}

static void check_text(struct slice text)
{
    AUTO_DRAFT struct mcp_draft draft = mcp_draft_new();
    AUTO_BUF struct buf template = {0};

    template_add_text(&template, text);
    json_append_string(mcp_spec_arguments(draft.spec), buf_string(&template));
    json_set_string(mcp_spec_map(draft.spec, "env"), "NAME", buf_string(&template));
    check_extraction(draft.spec, draft.values);

    AUTO_JSON cJSON *filled = fill(draft.spec, draft.values), *unset = spec_secrets(draft.spec);
    ensure(slice_is(text, json_get(filled, "args")->child->valuestring));
    ensure(cJSON_GetArraySize(unset) == cJSON_GetArraySize(draft.values));
}

static void check_entry(const cJSON *entry, const struct mcp_client *client)
{
    AUTO_DRAFT struct mcp_draft draft = mcp_draft_new();
    AUTO_JSON cJSON *notes = cJSON_CreateObject();
    struct error err;
    struct mcp_entry reading = {client, &draft, "/nonexistent", .notes = notes, .err = &err};

    draft.folder = "/project";
    if (mcp_entry_read(&reading, entry) < 0)
        return;
    check_extraction(draft.spec, draft.values);
    spec_check("name", draft.spec, &err);
}

void fuzz(struct slice input)
{
    AUTO_JSON cJSON *entry = NULL;
    struct error err;

    input = slice_head(input, INPUT_MAX);
    if (!utf8_is_text(input) || strcasestr(fuzz_string(input), "envFile"))
        return;
    check_text(input);
    if (json_parse(input, &entry, &err) < 0)
        return;
    check_entry(entry, &(struct mcp_client){"editor", .braces = true, .editor = true});
    check_entry(entry, &(struct mcp_client){"shell", .bare = true, .braces = true});
}
