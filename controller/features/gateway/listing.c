#include "controller/features/gateway/listing.h"

#include "controller/features/gateway/attachment.h"
#include "controller/features/gateway/repair.h"

#include <fnmatch.h>

#define ENTRIES_MAX 4096
#define DEFINITIONS_BYTES_MAX (2 * SERVER_MESSAGE_MAX)
#define KEY_MAX (4 * KIB)

const struct listing_form listing_forms[] = {
    [LISTING_TOOLS] = {"tools/list", "tools", "tools", "name", "toolsListChanged"},
    [LISTING_PROMPTS] = {"prompts/list", "prompts", "prompts", "name", "promptsListChanged"},
    [LISTING_RESOURCES] = {"resources/list", "resources", "resources", "uri",
                           "resourcesListChanged"},
    [LISTING_TEMPLATES] = {"resources/templates/list", "resources", "resourceTemplates",
                           "uriTemplate", NULL},
};

struct fetching {
    struct listing *listing, fetched;
    struct listing_entry **end;
    size_t bytes;
};

enum listing_kind listing_kind_of(const char *method)
{
    enum listing_kind kind = LISTING_TOOLS;

    while (kind < LISTING_TEMPLATES && !streq(listing_forms[kind].method, method))
        kind++;
    return kind;
}

void listing_clear(struct listing *listing)
{
    while (listing->first) {
        AUTO_FREE struct listing_entry *entry = listing->first;

        listing->first = entry->next;
        free(entry->own);
        free(entry->plain);
        free(entry->prefixed);
        free(entry->omitted);
        buf_free(&entry->definition);
    }
    listing->count = 0;
    listing->cut = false;
}

const struct listing_entry *listing_find(const struct listing *listing, const char *own)
{
    const struct listing_entry *entry = listing->first;

    while (entry && !streq(entry->own, own))
        entry = entry->next;
    return entry;
}

static bool matches(const cJSON *patterns, const char *name, bool if_absent)
{
    const cJSON *pattern;

    cJSON_ArrayForEach(pattern, patterns)
        if (fnmatch(json_as_string(pattern) ?: "", name, 0) == 0)
            return true;
    return !cJSON_IsArray(patterns) && if_absent;
}

/* The owner's limits on tools are applied here, and not left to the process. */
static bool is_allowed(const struct attachment *attachment, const char *tool)
{
    const cJSON *spec = attachment->registration->spec;

    return matches(attachment->tools, tool, true) &&
           matches(json_get(spec, "includeTools"), tool, true) &&
           !matches(json_get(spec, "excludeTools"), tool, false);
}

static struct listing_entry *new_entry(struct listing *listing, const char *own,
                                       struct slice message)
{
    const char *server = listing->attachment->registration->name;
    struct listing_entry *entry = NEW(struct listing_entry);
    char omitted[ERROR_MESSAGE_MAX];

    *entry = (struct listing_entry){listing, .own = xstrdup(own)};
    entry->plain = listing->kind == LISTING_TOOLS ? repair_name(NULL, own) : xstrdup(own);
    entry->prefixed = listing->kind == LISTING_TOOLS     ? repair_name(server, own)
                      : listing->kind == LISTING_PROMPTS ? xasprintf("%s__%s", server, own)
                                                         : NULL;
    if (json_copy_string(json_member(message, "omitted"), omitted, sizeof(omitted)))
        entry->omitted = xstrdup(omitted);
    entry->unusable = entry->omitted && slice_is(json_member(message, "unusable"), "true");
    buf_append(&entry->definition, json_member(message, "definition"));
    return entry;
}

static void take_entry(struct slice message, void *context)
{
    struct fetching *fetching = context;
    struct listing *listing = fetching->listing, *fetched = &fetching->fetched;
    struct slice key =
        json_member(json_member(message, "definition"), listing_forms[listing->kind].key);
    char own[KEY_MAX];

    fetched->cut |= json_member(message, "cut").len > 0;
    if (fetched->cut || !json_copy_string(key, own, sizeof(own)) || listing_find(fetched, own) ||
        (listing->kind == LISTING_TOOLS && !is_allowed(listing->attachment, own)))
        return;
    fetching->bytes += message.len;
    fetched->cut = fetched->count == ENTRIES_MAX || fetching->bytes > DEFINITIONS_BYTES_MAX;
    if (fetched->cut)
        return;
    *fetching->end = new_entry(listing, own, message);
    fetching->end = &(*fetching->end)->next;
    fetched->count++;
}

int listing_fetch(struct listing *listing, struct error *err)
{
    struct fetching fetching = {listing, .end = &fetching.fetched.first};
    struct session_call call = {listing_forms[listing->kind].method, .take_entry = take_entry,
                                .context = &fetching};

    int r = attachment_call(listing->attachment, &call, err);
    listing_clear(r < 0 ? &fetching.fetched : listing);
    if (r == 0) {
        listing->first = fetching.fetched.first;
        listing->count = fetching.fetched.count;
        listing->cut = fetching.fetched.cut;
    }
    return r;
}
