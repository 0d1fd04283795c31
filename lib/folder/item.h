/*
 * What is said about the files of a folder, on a stream and in the lists that are stored. An item
 * is a header of fixed size and a path; `size` bytes of content follow those that have any.
 */
#pragma once

#include "lib/base/digest.h"
#include "lib/io/stream.h"

#include <limits.h>

#define ITEMS_MAX 2000000
#define ITEMS_TEXT_MAX (256 * MIB) /* of all the paths in one list */
#define ITEM_CHUNK (64 * KIB)

/* These values are stored. */
enum file_type {
    FILE_ABSENT,
    FILE_PLAIN,
    FILE_EXECUTABLE,
    FILE_LINK
};

/* The id is git's for that content, in a SHA-256 repository. Zeroed is an absent file. */
struct version {
    uint8_t type;
    uint8_t id[SHA256_DIGEST_SIZE];
};

/* These too. */
enum item_kind {
    /* Within a scan: why a path counts, from the strongest claim. They sort before the next two. */
    ITEM_LISTED_BY_NAME = 1,
    ITEM_LISTED_DECRYPTED,
    ITEM_LISTED_TRACKED,
    ITEM_LISTED_UNTRACKED,

    /* Before a scan: what is known already. */
    ITEM_SHARED = 'b', /* both sides have had it, so it is accounted for even if ignored */
    ITEM_SEEN = 'c',

    /* In a base: a sync brought it, and `old` is what the workspace had until then. */
    ITEM_SYNCED = 'y',

    /* From a scan, in the order of their paths. */
    ITEM_FILE = 'f', /* with its content */
    ITEM_SAME = 's', /* it still has the stamp that was known */
    ITEM_KEY = 'k',
    ITEM_IGNORED = 'i',
    ITEM_UNREADABLE = 'u',
    ITEM_GIT_NAME = 'g',

    /* From a scan, before those. */
    ITEM_REPOSITORY = 'r',
    ITEM_IGNORED_TREE = 'I',

    /* To write, besides ITEM_FILE, which replaces only the version `old`. */
    ITEM_BESIDE = 'a', /* with content, which gets a name beside this one */
    ITEM_DELETE = 'd',

    /* What became of each of those. The path of the third is the new name; of the last, why. */
    ITEM_DONE = 'o',
    ITEM_KEPT = 't',
    ITEM_PUT_BESIDE = 'p',
    ITEM_REFUSED = 'n',

    ITEM_FAILED = 'x', /* the path is the message */
    ITEM_END = 'e',
};

struct item {
    enum item_kind kind;
    struct version version, old;
    uint64_t size;
    uint64_t stamp; /* changes whenever the file does; 0 if that cannot be promised */
    const char *path;
};

static inline bool version_equal(const struct version *a, const struct version *b)
{
    return memcmp(a, b, sizeof(*a)) == 0;
}

/* Begins the id of a content of this size. Add the content, and take the digest. */
void version_begin_id(struct sha256_ctx *state, uint64_t size);

/* A list that owns its paths. Zeroed is empty. */
struct items {
    struct item *at;
    size_t count, capacity, text_bytes;
};

void items_free(struct items *items);
#define AUTO_ITEMS CLEANUP(items_free)

int items_add(struct items *items, const struct item *item, struct error *err);

/* By path, and then by kind. */
void items_sort(struct items *items);

/* In a sorted list. One that is not there is an absent file, with no stamp. */
const struct item *items_find(const struct items *items, const char *path);

/* A stream of items, whose small writes are gathered. It does not own the stream. */
struct wire {
    struct stream *stream;
    struct buf unsent;
    char path[PATH_MAX]; /* of the item that was read last */
};

void wire_free(struct wire *wire);
#define AUTO_WIRE CLEANUP(wire_free)

void item_encode(struct buf *out, const struct item *item);
int wire_put(struct wire *wire, const struct item *item, struct error *err);
int wire_put_bytes(struct wire *wire, struct slice bytes, struct error *err);
int wire_flush(struct wire *wire, struct error *err);

/* Sends ITEM_END; or if `result` is a failure, ITEM_FAILED with its message. Returns either. */
int wire_end(struct wire *wire, int result, struct error *err);

/* Returns 1, or 0 at ITEM_END. ITEM_FAILED gives -EREMOTE. The path lasts until the next call. */
int wire_get(struct wire *wire, struct item *item, struct error *err);
int wire_get_bytes(struct wire *wire, void *data, size_t size, struct error *err);

/* Up to ITEM_END, for items without content. */
int wire_get_all(struct wire *wire, struct items *items, struct error *err);
