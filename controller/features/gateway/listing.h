/* What one server offers of one kind, as it last said. */
#pragma once

#include "controller/features/gateway/session.h"

enum listing_kind {
    LISTING_TOOLS,
    LISTING_PROMPTS,
    LISTING_RESOURCES,
    LISTING_TEMPLATES,
    LISTING_KINDS
};

extern const struct listing_form {
    const char *method, *capability;
    const char *member; /* of the result */
    const char *key;    /* of an entry: what identifies it */
    bool renamed;       /* names can be changed; URIs cannot */
} listing_forms[LISTING_KINDS];

struct listing_entry {
    char *own;              /* the server's name or URI for it */
    char *plain, *prefixed; /* what it may be called here */
    struct buf definition;
    char *omitted; /* why it cannot be listed, or NULL */
    bool unusable;
};

struct listing {
    struct listing_entry *entries;
    size_t count;
    bool cut; /* the server has more than is kept */
};

/* Reads every page. If `allowed` is an array, only entries that match one of its patterns stay. */
int listing_fetch(struct session *session, enum listing_kind kind, const cJSON *allowed,
                  struct listing *listing, struct error *err);
void listing_free(struct listing *listing);

/* By the server's own name. */
const struct listing_entry *listing_find(const struct listing *listing, const char *own);
