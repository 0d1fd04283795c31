/* What one attached server offers of one kind, as it last said. */
#pragma once

#include "lib/base/buf.h"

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
    const char *filter; /* how a modern client asks to hear of changes; NULL in the last */
} listing_forms[LISTING_KINDS];

struct listing_entry {
    struct listing *listing;
    char *own;              /* the server's name or URI for it */
    char *plain, *prefixed; /* what it may be called here; a URI has no prefix */
    struct buf definition;
    char *omitted; /* why it cannot be listed, or NULL */
    bool unusable;
    struct listing_entry *next;
};

/* It has the last good entries, so names hold still while the server is down. */
struct listing {
    struct attachment *attachment;
    enum listing_kind kind;
    struct listing_entry *first;
    size_t count;
    bool cut; /* the server has more than is kept */

    char *problem; /* why the latest attempt failed, or NULL */
    bool fresh, loading;
    bool missed; /* a client has gone without it */
    int64_t asked_at;
};

/* `method` is one of the forms'. */
enum listing_kind listing_kind_of(const char *method);

/* Asks the server, and keeps the entries that the owner allows. */
int listing_fetch(struct listing *listing, struct error *err);
void listing_clear(struct listing *listing);

/* By the server's own name. */
const struct listing_entry *listing_find(const struct listing *listing, const char *own);
