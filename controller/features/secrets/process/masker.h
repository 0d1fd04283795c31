/*
 * Stars out keys in a stream of bytes, wherever it is cut. Nothing changes its length.
 *
 * A key may go on in the next piece, so the last word of each is held back. What counts as a word
 * does not depend on how a key begins. If it did, a workstation could have the host send it a
 * guess, see whether that was held, and so learn a key one letter at a time.
 */
#pragma once

#include "lib/base/buf.h"

#include <limits.h>

/* Stars for anything shorter would fall on innocent bytes. */
#define MASKED_LENGTH_MIN 6

/* What is looked for. Zeroed is nothing. */
struct mask_set {
    struct buf forms; /* each ended by a NUL */
    size_t longest, shortest;
    bool in_word[UCHAR_MAX + 1];
};

/* Adds a key as it is, and as base64, JSON and a URL would spell it. */
void mask_set_add(struct mask_set *set, const char *key);
void mask_set_free(struct mask_set *set);

/* For something whole: masks it from the byte at `start` on. */
void mask_set_apply(const struct mask_set *set, struct buf *text, size_t start);

/* One stream. Fill in the set, which may grow meanwhile. */
struct masker {
    const struct mask_set *set;
    struct buf recent; /* the last bytes, as they came */
    struct buf held;   /* those of them that have not been passed on, masked */
};

/* Appends to `out` what can be passed on now. */
void masker_feed(struct masker *masker, struct slice bytes, struct buf *out);

/*
 * For a stream that has paused: passes on a held word if it is short. The workstation can cause a
 * pause anywhere, so it may be the first few letters of a key. The rest will still be masked.
 */
void masker_pause(struct masker *masker, struct buf *out);

/* Appends all that is held. */
void masker_finish(struct masker *masker, struct buf *out);

/*
 * The same where the end may be a cut, which the workstation can cause too. What begins like a key
 * is masked, judged only by as many letters as a pause can give away.
 */
void masker_finish_cut(struct masker *masker, struct buf *out);

void masker_free(struct masker *masker);
