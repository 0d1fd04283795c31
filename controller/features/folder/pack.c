#include "controller/features/folder/pack.h"

#include "controller/base/disk.h"
#include "lib/base/fs.h"
#include "lib/io/fiber.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <zlib.h>

#define PACKED_FILE_MAX MIB
#define PACK_MAX (512 * MIB) /* an offset in the index has 31 bits */
#define WRITE_STEP MIB

#define PACK_START "PACK\0\0\0\2"
#define INDEX_START "\377tOc\0\0\0\2"
#define START_LEN 8
#define TYPE_BLOB 3

struct entry {
    uint8_t id[SHA256_DIGEST_SIZE];
    uint32_t crc, offset;
};

void pack_free(struct pack *pack)
{
    if (pack->path)
        fd_close(&pack->fd);
    free(pack->path);
    buf_free(&pack->unwritten);
    buf_free(&pack->entries);
}

bool pack_has_room(const struct pack *pack, uint64_t size)
{
    return size <= PACKED_FILE_MAX && pack->written < PACK_MAX;
}

static void put_be32(struct buf *out, size_t number)
{
    buf_append(out, SLICE(&(uint32_t){htobe32((uint32_t)number)}, sizeof(uint32_t)));
}

/* Four bits of the size go with the type, and seven in each byte that follows. */
static void put_type_and_size(struct buf *out, size_t size)
{
    size_t byte = TYPE_BLOB << 4 | (size & 0xf);

    for (size >>= 4; size; size >>= 7) {
        buf_putc(out, (char)(byte | 0x80));
        byte = size & 0x7f;
    }
    buf_putc(out, (char)byte);
}

/* A zlib stream (RFC 1950) of stored blocks (RFC 1951). */
static void put_stored(struct buf *out, struct slice content)
{
    struct slice rest = content;

    buf_puts(out, "\x78\x01");
    do {
        struct slice block = slice_head(rest, UINT16_MAX);
        uint16_t lengths[] = {htole16((uint16_t)block.len), htole16((uint16_t)~block.len)};

        rest = slice_skip(rest, block.len);
        buf_putc(out, (char)(rest.len == 0));
        buf_append(out, SLICE(lengths, sizeof(lengths)));
        buf_append(out, block);
    } while (rest.len);
    put_be32(out, adler32(1, (const uint8_t *)content.data, (unsigned)content.len));
}

static int begin(struct pack *pack, struct error *err)
{
    pack->path = folder_file(pack->folder, "scratch/pack");
    buf_append(&pack->unwritten, SLICE(PACK_START, START_LEN));
    put_be32(&pack->unwritten, 0); /* the count, once it is known */
    pack->fd = open(pack->path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return pack->fd < 0 ? error_errno(err, "cannot write %s", pack->path) : 0;
}

static int flush(struct pack *pack, struct error *err)
{
    int r = buf_check(&pack->unwritten, "a file", err)
                ?: disk_check_room(pack->folder->store, (int64_t)pack->unwritten.len, err);
    if (r < 0)
        return r;
    if ((r = fd_write_all(pack->fd, buf_slice(&pack->unwritten))) < 0)
        return error_sys(err, r, "cannot write %s", pack->path);
    sync_file_range(pack->fd, pack->written, 0, SYNC_FILE_RANGE_WRITE); /* only starts it */
    pack->written += (uint32_t)pack->unwritten.len;
    buf_clear(&pack->unwritten);
    return 0;
}

int pack_add(struct pack *pack, const struct version *version, struct slice content,
             struct error *err)
{
    struct buf *out = &pack->unwritten;

    int r = pack->path ? 0 : begin(pack, err);
    if (r < 0)
        return r;
    size_t start = out->len;
    struct entry entry = {.offset = pack->written + (uint32_t)start};

    put_type_and_size(out, content.len);
    put_stored(out, content);
    entry.crc =
        (uint32_t)crc32(0, (const uint8_t *)out->data + start, (unsigned)(out->len - start));
    memcpy(entry.id, version->id, sizeof(entry.id));
    buf_append(&pack->entries, SLICE(&entry, sizeof(entry)));
    return out->len < WRITE_STEP ? 0 : flush(pack, err);
}

/* Fills in the count, and ends the file with a digest of all that comes before. */
static int seal(const struct pack *pack, size_t count, uint8_t digest[SHA256_DIGEST_SIZE])
{
    AUTO_FREE uint8_t *chunk = xmalloc(ITEM_CHUNK);
    uint32_t big_endian = htobe32((uint32_t)count);
    struct sha256_ctx state;
    ssize_t n;

    if (pwrite(pack->fd, &big_endian, sizeof(big_endian), START_LEN) < 0)
        return -errno;
    sha256_init(&state);
    for (off_t at = 0; (n = pread(pack->fd, chunk, ITEM_CHUNK, at)) > 0; at += n)
        sha256_update(&state, (size_t)n, chunk);
    if (n < 0)
        return -errno;
    sha256_digest(&state, SHA256_DIGEST_SIZE, digest);
    return fd_write_all(pack->fd, SLICE(digest, SHA256_DIGEST_SIZE))
               ?: fdatasync(pack->fd) < 0 ? -errno
                                          : 0;
}

static int by_id(const void *a, const void *b)
{
    return memcmp(a, b, SHA256_DIGEST_SIZE);
}

static void put_index(struct buf *out, struct entry *entries, size_t count,
                      struct slice pack_digest)
{
    uint8_t digest[SHA256_DIGEST_SIZE];

    qsort(entries, count, sizeof(*entries), by_id);
    buf_append(out, SLICE(INDEX_START, START_LEN));
    for (size_t first_byte = 0, up_to = 0; first_byte <= UINT8_MAX; first_byte++) {
        while (up_to < count && entries[up_to].id[0] == first_byte)
            up_to++;
        put_be32(out, up_to);
    }
    for (size_t i = 0; i < count; i++)
        buf_append(out, SLICE(entries[i].id, sizeof(entries[i].id)));
    for (size_t i = 0; i < count; i++)
        put_be32(out, entries[i].crc);
    for (size_t i = 0; i < count; i++)
        put_be32(out, entries[i].offset);
    buf_append(out, pack_digest);
    digest_sha256(buf_slice(out), digest);
    buf_append(out, SLICE(digest, sizeof(digest)));
}

/* On a thread. Git sees the pack once its index is there. */
static int put_in_store(void *argument, struct error *err)
{
    struct pack *pack = argument;
    size_t count = pack->entries.len / sizeof(struct entry);
    AUTO_BUF struct buf index = {0};
    uint8_t digest[SHA256_DIGEST_SIZE] = {0};
    char name[SHA256_HEX_SIZE];

    int r = seal(pack, count, digest);
    if (r < 0)
        return error_sys(err, r, "cannot write %s", pack->path);
    put_index(&index, (void *)pack->entries.data, count, SLICE(digest, sizeof(digest)));
    digest_sha256_hex(SLICE(digest, sizeof(digest)), name);

    AUTO_FREE char *place = xasprintf("%s/objects/pack/pack-%s.pack", pack->folder->store, name),
                   *beside = xasprintf("%s/objects/pack/pack-%s.idx", pack->folder->store, name);
    if (rename(pack->path, place) < 0)
        return error_errno(err, "cannot write %s", place);
    return buf_check(&index, "the list of files", err)
               ?: fs_replace(beside, buf_slice(&index), 0600, err);
}

int pack_finish(struct pack *pack, struct error *err)
{
    if (!pack->path)
        return 0;
    return buf_check(&pack->entries, "the list of files", err)
               ?: flush(pack, err) ?: fiber_offload(put_in_store, pack, err);
}
