#include "controller/features/gateway/listing.h"

#include "controller/features/gateway/repair.h"

#include <fnmatch.h>

#define ENTRIES_MAX 4096
#define DEFINITIONS_BYTES_MAX (2 * SERVER_MESSAGE_MAX)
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

static void add_entry(struct listing *listing, const char *server, enum listing_kind kind,
                      const char *own, struct slice message)
{
    char omitted[ERROR_MESSAGE_MAX];

    listing->entries =
        xreallocarray(listing->entries, listing->count + 1, sizeof(*listing->entries));
    struct listing_entry *entry = &listing->entries[listing->count++];
    *entry = (struct listing_entry){.own = xstrdup(own)};
    entry->plain = kind == LISTING_TOOLS ? repair_name(NULL, own) : xstrdup(own);
    entry->prefixed = kind == LISTING_TOOLS     ? repair_name(server, own)
                      : kind == LISTING_PROMPTS ? xasprintf("%s__%s", server, own)
                                                : NULL;
    if (json_copy_string(json_member(message, "omitted"), omitted, sizeof(omitted))) {
        entry->omitted = xstrdup(omitted);
        entry->unusable = slice_is(json_member(message, "unusable"), "true");
    }
    buf_append(&entry->definition, json_member(message, "definition"));
}

/* The owner's limits on tools are applied here, and not left to the process. */
int listing_fetch(struct session *session, enum listing_kind kind, const cJSON *allowed,
                  struct listing *listing, struct error *err)
{
    const struct registration *registration = session->lease.registration;
    CLEANUP(listing_free) struct listing fetched = {0};
    AUTO_WIRE_MESSAGE struct wire_message message = {0};
    AUTO_FREE char *members = xasprintf("\"kind\":%d", kind);
    AUTO_STREAM struct stream *stream = NULL;
    SCOPED_TIMEOUT(FETCH_TIMEOUT_MS);
    char own[KEY_MAX];
    size_t bytes = 0;

    int r = session_send(session, "list", members, SLICE_NONE, &stream, err);
    while (r >= 0 && !fetched.cut && (r = session_receive(session, stream, &message, err)) > 0) {
        struct slice key =
            json_member(json_member(message.body, "definition"), listing_forms[kind].key);

        if (!json_copy_string(key, own, sizeof(own)) || listing_find(&fetched, own) ||
            (kind == LISTING_TOOLS && !is_allowed(registration->spec, allowed, own)))
            continue;
        bytes += message.body.len;
        fetched.cut = fetched.count == ENTRIES_MAX || bytes > DEFINITIONS_BYTES_MAX;
        if (!fetched.cut)
            add_entry(&fetched, registration->name, kind, own, message.body);
    }
    if (r < 0)
        return r;
    fetched.cut |= r == 0 && json_member(message.body, "cut").len;
    *listing = TAKE_VALUE(fetched, (struct listing){0});
    return 0;
}
