#include "controller/features/gateway/listing.h"

#include "controller/features/gateway/mirror.h"
#include "controller/features/gateway/repair.h"
#include "controller/features/gateway/rewrite.h"

#include <fnmatch.h>

#define ENTRIES_MAX 4096
#define PAGES_MAX 512
#define KEY_MAX (4 * KIB)
#define FETCH_TIMEOUT_MS (60 * 1000)

const struct listing_form listing_forms[] = {
    [LISTING_TOOLS] = {"tools/list", "tools", "tools", "name", true},
    [LISTING_PROMPTS] = {"prompts/list", "prompts", "prompts", "name", true},
    [LISTING_RESOURCES] = {"resources/list", "resources", "resources", "uri", false},
    [LISTING_TEMPLATES] = {"resources/templates/list", "resources", "resourceTemplates",
                           "uriTemplate", false},
};

void listing_free(struct listing *listing)
{
    while (listing->count) {
        struct listing_entry *entry = &listing->entries[--listing->count];

        free(entry->own);
        free(entry->plain);
        free(entry->prefixed);
        free(entry->omitted);
        buf_free(&entry->definition);
    }
    free(TAKE_PTR(listing->entries));
    listing->cut = false;
}

const struct listing_entry *listing_find(const struct listing *listing, const char *own)
{
    for (size_t i = 0; i < listing->count; i++)
        if (streq(listing->entries[i].own, own))
            return &listing->entries[i];
    return NULL;
}

static bool matches(const cJSON *patterns, const char *name, bool if_absent)
{
    const cJSON *pattern;

    cJSON_ArrayForEach(pattern, patterns)
        if (fnmatch(json_as_string(pattern) ?: "", name, 0) == 0)
            return true;
    return !cJSON_IsArray(patterns) && if_absent;
}

static bool is_allowed(const cJSON *spec, const cJSON *allowed, const char *tool)
{
    return matches(allowed, tool, true) && matches(json_get(spec, "includeTools"), tool, true) &&
           !matches(json_get(spec, "excludeTools"), tool, false);
}

static void define_tool(struct listing_entry *entry, const struct upstream *upstream,
                        struct slice definition)
{
    struct slice schema = json_member(definition, "inputSchema");
    AUTO_BUF struct buf repaired = {0};
    struct error err;

    entry->mirrored = upstream->modern && json_get(upstream->registration->spec, "url");
    entry->unusable = entry->mirrored && mirror_check(schema, &err) < 0;
    if (entry->unusable || repair_schema(&repaired, schema, &err) < 0)
        entry->omitted = xstrdup(err.message);
    rewrite_set(&entry->definition, definition, "inputSchema",
                entry->omitted ? schema : buf_slice(&repaired));
}

static void add_entry(struct listing *listing, const struct upstream *upstream,
                      enum listing_kind kind, const char *own, struct slice definition)
{
    const char *server = upstream->registration->name;

    listing->entries =
        xreallocarray(listing->entries, listing->count + 1, sizeof(*listing->entries));
    struct listing_entry *entry = &listing->entries[listing->count++];
    *entry = (struct listing_entry){.own = xstrdup(own)};
    if (kind == LISTING_TOOLS) {
        entry->plain = repair_name(NULL, own);
        entry->prefixed = repair_name(server, own);
        define_tool(entry, upstream, definition);
        return;
    }
    entry->plain = xstrdup(own);
    entry->prefixed = kind == LISTING_PROMPTS ? xasprintf("%s__%s", server, own) : NULL;
    json_append_line(&entry->definition, definition);
}

static void add_page(struct listing *listing, const struct upstream *upstream,
                     enum listing_kind kind, const cJSON *allowed, struct slice result)
{
    const struct listing_form *form = &listing_forms[kind];
    struct slice entries = json_member(result, form->member), definition;
    char own[KEY_MAX];

    while (!listing->cut && json_next(&entries, NULL, &definition)) {
        if (!json_copy_string(json_member(definition, form->key), own, sizeof(own)) ||
            (kind == LISTING_TOOLS && !is_allowed(upstream->registration->spec, allowed, own)) ||
            listing_find(listing, own))
            continue;
        if (listing->count == ENTRIES_MAX)
            listing->cut = true;
        else
            add_entry(listing, upstream, kind, own, definition);
    }
}

/* An empty cursor is a cursor, but some servers mean "no more" by it, and refuse to be sent it. */
static bool is_refusal_the_end(const struct upstream_call *call)
{
    int64_t code = 0;

    slice_to_int(json_member(call->error, "code"), INT32_MIN, 0, &code);
    return code == MCP_METHOD_NOT_FOUND ||
           (call->error.len && json_string_is(json_member(call->params, "cursor"), ""));
}

static int fetch_pages(struct upstream *upstream, enum listing_kind kind, const cJSON *allowed,
                       struct listing *listing, struct error *err)
{
    AUTO_JSON cJSON *followed = cJSON_CreateObject();
    AUTO_BUF struct buf params = {0};
    size_t bytes = 0;

    for (int page = 1; !listing->cut; page++) {
        AUTO_UPSTREAM_CALL struct upstream_call call = {listing_forms[kind].method,
                                                        .params = buf_slice(&params)};

        int r = upstream_ask(upstream, &call, err);
        if (r < 0)
            return is_refusal_the_end(&call) ? 0 : r;
        add_page(listing, upstream, kind, allowed, call.result);

        struct slice cursor = json_member(call.result, "nextCursor");
        AUTO_FREE char *key = json_kind(cursor) == JSON_STRING ? slice_to_string(cursor) : NULL;
        if (!key || json_get(followed, key))
            break;
        json_set_bool(followed, key, true);
        buf_clear(&params);
        rewrite_set(&params, SLICE_NONE, "cursor", cursor);
        bytes += call.reply.len;
        listing->cut |= page == PAGES_MAX || bytes >= UPSTREAM_MESSAGE_MAX;
    }
    return 0;
}

int listing_fetch(struct upstream *upstream, enum listing_kind kind, const cJSON *allowed,
                  struct listing *listing, struct error *err)
{
    CLEANUP(listing_free) struct listing fetched = {0};
    SCOPED_TIMEOUT(FETCH_TIMEOUT_MS);

    /* Some servers of tools forget to say that they have any. */
    bool offered =
        kind == LISTING_TOOLS || upstream_capability(upstream, listing_forms[kind].capability).len;
    int r = offered ? fetch_pages(upstream, kind, allowed, &fetched, err) : 0;
    if (r == 0)
        *listing = TAKE_VALUE(fetched, (struct listing){0});
    return r;
}
