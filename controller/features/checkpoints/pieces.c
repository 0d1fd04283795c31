#include "controller/features/checkpoints/pieces.h"

#include "lib/base/digest.h"

#include <sys/stat.h>

#define COMPRESSION_LEVEL 1

void content_append(struct buf *content, struct extent extent)
{
    checkpoint_put_number(content,
                          extent.hole ? (uint64_t)extent.hole * 2 + 1 : (uint64_t)extent.piece * 2);
}

bool content_next(struct slice *content, struct extent *extent)
{
    uint64_t number;

    if (!checkpoint_take_number(content, &number))
        return false;
    *extent = number % 2 ? (struct extent){.hole = (int64_t)(number / 2)}
                         : (struct extent){.piece = (int64_t)(number / 2)};
    return true;
}

/* The index has only the start of each hash, which keeps it small enough to stay in memory. */
static int64_t key_of(const uint8_t *hash)
{
    uint64_t start;

    memcpy(&start, hash, sizeof(start));
    return (int64_t)(be64toh(start) >> 17);
}

int64_t piece_find(struct db *db, const uint8_t hash[CHECKPOINT_HASH_SIZE], int64_t *size)
{
    AUTO_ROWS sqlite3_stmt *row =
        DB_QUERY(db, "SELECT id, size FROM pieces WHERE key = ? AND hash = ?", DB_INT(key_of(hash)),
                 DB_BLOB(SLICE(hash, CHECKPOINT_HASH_SIZE)));

    if (!db_next(db, row))
        return 0;
    *size = sqlite3_column_int64(row, 1);
    return sqlite3_column_int64(row, 0);
}

void piece_pack(struct db *db, struct slice bytes, struct buf *packed)
{
    size_t room = ZSTD_compressBound(bytes.len);

    buf_clear(packed);
    db->compressor = db->compressor ?: ZSTD_createCCtx();
    size_t len = db->compressor ? ZSTD_compressCCtx(db->compressor, buf_reserve(packed, room), room,
                                                    bytes.data, bytes.len, COMPRESSION_LEVEL)
                                : 0;
    if (len && !ZSTD_isError(len))
        buf_commit(packed, len);
    else
        db->failed = error_set(&db->failure, ENOMEM, "there is no memory to compress a file in");
}

int64_t piece_insert(struct db *db, const uint8_t hash[CHECKPOINT_HASH_SIZE], size_t size,
                     struct slice packed)
{
    DB_RUN(db, "INSERT INTO pieces (key, hash, size, data) VALUES (?, ?, ?, ?)",
           DB_INT(key_of(hash)), DB_BLOB(SLICE(hash, CHECKPOINT_HASH_SIZE)), DB_INT((int64_t)size),
           DB_BLOB(packed));
    return sqlite3_last_insert_rowid(db->sqlite);
}

void piece_append_hash(struct db *db, int64_t id, struct buf *hashes)
{
    AUTO_ROWS sqlite3_stmt *row = DB_QUERY(db, "SELECT hash FROM pieces WHERE id = ?", DB_INT(id));

    if (db_next(db, row) && db_bytes(row, 0).len == CHECKPOINT_HASH_SIZE)
        buf_append(hashes, db_bytes(row, 0));
}

/* Returns 1, 0 if it is damaged, or a negative errno if that cannot be told. */
static int unpack(struct db *db, int64_t id, struct buf *out)
{
    AUTO_ROWS sqlite3_stmt *row =
        DB_QUERY(db, "SELECT hash, data FROM pieces WHERE id = ?", DB_INT(id));
    char *room = buf_reserve(out, CHECKPOINT_PIECE_MAX);
    uint8_t hash[CHECKPOINT_HASH_SIZE];

    db->decompressor = db->decompressor ?: ZSTD_createDCtx();
    if (!room || !db->decompressor)
        db->failed = error_set(&db->failure, ENOMEM, "there is no memory to unpack a file in");
    if (!room || !db_next(db, row) || !db_bytes(row, 0).len)
        return -ENOENT;

    struct slice packed = db_bytes(row, 1);
    size_t len =
        ZSTD_decompressDCtx(db->decompressor, room, CHECKPOINT_PIECE_MAX, packed.data, packed.len);
    if (ZSTD_isError(len))
        return 0;
    digest_sha256(SLICE(room, len), hash);
    if (!slice_equal(SLICE(hash, sizeof(hash)), db_bytes(row, 0)))
        return 0;
    buf_commit(out, len);
    return 1;
}

bool piece_load(struct db *db, int64_t id, struct buf *out)
{
    int r = unpack(db, id, out);

    if (r == 0)
        DB_RUN(db, "UPDATE pieces SET key = NULL, hash = NULL, data = NULL WHERE id = ?",
               DB_INT(id));
    return r > 0;
}

bool content_load(struct db *db, struct slice content, int64_t size, struct buf *out)
{
    AUTO_BUF struct buf piece = {0};

    for (struct extent extent; content_next(&content, &extent); buf_clear(&piece)) {
        if (!extent.hole && !piece_load(db, extent.piece, &piece))
            return false;
        int64_t len = extent.hole ?: (int64_t)piece.len;
        if (len > size)
            return false;
        size -= len;
        if (out && extent.hole && buf_reserve(out, (size_t)len)) {
            memset(out->data + out->len, 0, (size_t)len);
            buf_commit(out, (size_t)len);
        } else if (out) {
            buf_append(out, buf_slice(&piece));
        }
    }
    return size == 0;
}

static void mark(uint8_t *marks, int64_t highest, struct slice content)
{
    for (struct extent extent; content_next(&content, &extent);)
        if (extent.piece <= highest)
            marks[extent.piece / CHAR_BIT] |= (uint8_t)(1 << extent.piece % CHAR_BIT);
}

void pieces_sweep(struct db *db, struct slice in_use)
{
    int64_t highest = MAX(DB_RUN(db, "SELECT max(id) FROM pieces"), 0);
    AUTO_FREE uint8_t *marks = calloc((size_t)highest / CHAR_BIT + 1, 1);

    if (!marks)
        return;
    mark(marks, highest, in_use);
    AUTO_ROWS sqlite3_stmt *files = DB_QUERY(db, "SELECT content FROM versions WHERE mode & ? = ?",
                                             DB_INT(S_IFMT), DB_INT(S_IFREG));
    while (db_next(db, files))
        mark(marks, highest, db_bytes(files, 0));

    /* The index has every id, and none of the data. */
    AUTO_ROWS sqlite3_stmt *all = DB_QUERY(db, "SELECT id FROM pieces INDEXED BY pieces_by_key");
    while (db_next(db, all)) {
        int64_t id = sqlite3_column_int64(all, 0);

        if (id > 0 && id <= highest && !(marks[id / CHAR_BIT] & 1 << id % CHAR_BIT))
            DB_RUN(db, "DELETE FROM pieces WHERE id = ?", DB_INT(id));
    }
}
