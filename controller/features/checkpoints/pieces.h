/*
 * The bytes of files: each piece once, compressed, under the SHA-256 that is worked out here.
 *
 * A *content* is a file as a list of numbers: twice the id of a piece, or one more than twice the
 * length of a hole.
 */
#pragma once

#include "controller/features/checkpoints/db.h"

struct extent {
    int64_t piece, hole; /* one of them is 0 */
};

void content_append(struct buf *content, struct extent extent);
bool content_next(struct slice *content, struct extent *extent);

/* Returns the id, or 0 if there is no such piece. */
int64_t piece_find(struct db *db, const uint8_t hash[CHECKPOINT_HASH_SIZE], int64_t *size);

/* Replaces *packed. */
void piece_pack(struct db *db, struct slice bytes, struct buf *packed);
int64_t piece_insert(struct db *db, const uint8_t hash[CHECKPOINT_HASH_SIZE], size_t size,
                     struct slice packed);

/* Appends the hash, if the piece is there. */
void piece_append_hash(struct db *db, int64_t id, struct buf *hashes);

/*
 * Appends its bytes, if they still have its hash. A piece that is found damaged is emptied, so that
 * no later file is taken to have a copy in it.
 */
bool piece_load(struct db *db, int64_t id, struct buf *out);

/* Whether every piece is sound and they add up to `size`. `out` may be NULL. */
bool content_load(struct db *db, struct slice content, int64_t size, struct buf *out);

/* Deletes the pieces that neither a version nor the content `in_use` has. */
void pieces_sweep(struct db *db, struct slice in_use);
