/* The patches of git diff --binary. They have no context, so hashes vouch for both files. */
#include "agent/files/patch_reader.h"

#include <ctype.h>
#include <nettle/base16.h>
#include <nettle/nettle-meta.h>
#include <nettle/sha1.h>
#include <nettle/sha2.h>
#include <zlib.h>

#define SIZE_DIGITS_MAX 12
#define LETTERS 26

#define BASE 85
static const char digits[] =
    "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

/* Five digits hold four bytes. */
#define GROUP_DIGITS 5
#define GROUP_BYTES ((size_t)4)

/* In a delta, this bit marks a number that goes on, and an instruction that copies. */
#define HIGH_BIT 0x80
#define COPY_OFFSET_BYTES 4
#define COPY_SIZE_BYTES 3
#define COPY_SIZE_IF_ZERO 0x10000

static bool take_block(struct slice *rest, struct patch_binary *block)
{
    struct slice line = patch_peek_line(*rest);

    block->is_delta = slice_eat(&line, "delta ");
    if (!block->is_delta && !slice_eat(&line, "literal "))
        return false;
    block->size = patch_take_number(&line, 10, SIZE_DIGITS_MAX);
    patch_take_line(rest);
    block->lines = *rest;
    while (patch_peek_line(*rest).len && isalpha((unsigned char)*rest->data))
        patch_take_line(rest);
    block->lines.len -= rest->len;
    return block->lines.len;
}

/* A second block, for going back, is skipped as prose is. */
int patch_parse_binary(struct patch_reader *reader, struct patch_file *file)
{
    patch_take_line(&reader->rest);
    if (!take_block(&reader->rest, &file->binary))
        return patch_fail(reader, "should be the data of a binary patch");
    return 0;
}

/* A line starts with how many bytes it holds: A to Z, and then a to z. */
static bool decode_line(struct slice line, struct buf *out)
{
    size_t left = (size_t)(*line.data >= 'a' ? *line.data - 'a' + LETTERS : *line.data - 'A') + 1;

    if (line.len != 1 + (left + GROUP_BYTES - 1) / GROUP_BYTES * GROUP_DIGITS)
        return false;
    for (const char *at = line.data + 1; left; left -= MIN(left, GROUP_BYTES)) {
        uint32_t group = 0;

        for (const char *end = at + GROUP_DIGITS; at != end; at++) {
            const char *digit = *at ? strchr(digits, *at) : NULL;

            if (!digit)
                return false;
            group = group * BASE + (uint32_t)(digit - digits);
        }
        group = htobe32(group);
        buf_append(out, SLICE(&group, MIN(left, GROUP_BYTES)));
    }
    return true;
}

static bool unpack(const struct patch_binary *binary, struct buf *out)
{
    AUTO_BUF struct buf deflated = {0};
    uLongf size = binary->size;

    for (struct slice rest = binary->lines; rest.len;)
        if (!decode_line(patch_take_line(&rest), &deflated))
            return false;

    char *room = buf_reserve(out, size);
    if (!room || uncompress((Bytef *)room, &size, (Bytef *)deflated.data, deflated.len) != Z_OK ||
        size != binary->size)
        return false;
    buf_commit(out, size);
    return true;
}

/* Past the end, bytes are zero. */
static uint8_t take_byte(struct slice *delta)
{
    uint8_t byte = delta->len ? (uint8_t)*delta->data : 0;

    *delta = slice_skip(*delta, 1);
    return byte;
}

/* The bits of `present` say which of a number's bytes are given, from the lowest on. */
static size_t take_sparse_number(struct slice *delta, unsigned present, unsigned bytes)
{
    size_t value = 0;

    for (unsigned i = 0; i < bytes; i++)
        if (present >> i & 1)
            value |= (size_t)take_byte(delta) << i * CHAR_BIT;
    return value;
}

/* Whatever is amiss in it shows in the hash of the result. */
static void follow_delta(struct slice delta, struct slice old, struct buf *out)
{
    /* It opens with the sizes of the two files. */
    for (int sizes = 2; sizes;)
        sizes -= !(take_byte(&delta) & HIGH_BIT);
    while (delta.len && !out->overflowed) {
        uint8_t code = take_byte(&delta);

        if (code & HIGH_BIT) {
            size_t offset = take_sparse_number(&delta, code, COPY_OFFSET_BYTES);
            size_t size = take_sparse_number(&delta, code >> COPY_OFFSET_BYTES, COPY_SIZE_BYTES);

            buf_append(out, slice_head(slice_skip(old, offset), size ?: COPY_SIZE_IF_ZERO));
        } else {
            buf_append(out, slice_head(delta, code));
            delta = slice_skip(delta, code);
        }
    }
}

/* Git hashes a file after its type and size. A hash of zeros stands for no file. */
static bool has_hash(struct slice bytes, struct slice hex)
{
    const struct nettle_hash *hash =
        hex.len == 2 * SHA1_DIGEST_SIZE ? &nettle_sha1 : &nettle_sha256;
    AUTO_FREE char *header = xasprintf("blob %zu", bytes.len);
    AUTO_FREE void *state = xmalloc(hash->context_size);
    uint8_t digest[SHA256_DIGEST_SIZE] = {0};
    char actual[2 * SHA256_DIGEST_SIZE];

    if (!slice_starts_with(hex, "0000000000000000") || bytes.len) {
        hash->init(state);
        hash->update(state, strlen(header) + 1, (const uint8_t *)header);
        hash->update(state, bytes.len, (const uint8_t *)bytes.data);
        hash->digest(state, hash->digest_size, digest);
    }
    base16_encode_update(actual, hash->digest_size, digest);
    return slice_equal(hex, SLICE(actual, 2 * (size_t)hash->digest_size));
}

int patch_apply_binary(const struct patch_file *file, struct slice old, struct buf *out,
                       struct error *err)
{
    AUTO_BUF struct buf delta = BUF_LIMITED(out->max);
    const struct patch_binary *binary = &file->binary;
    size_t start = out->len;

    if (!has_hash(old, file->old_hash))
        return error_set(err, ESTALE, "it is not the file that the binary patch was made from");
    bool unpacked = unpack(binary, binary->is_delta ? &delta : out);
    follow_delta(buf_slice(&delta), old, out);

    int r = buf_check(&delta, "the binary patch", err) ?: buf_check(out, "the patched file", err);
    if (r == 0 && !(unpacked && has_hash(slice_skip(buf_slice(out), start), file->new_hash)))
        return error_set(err, EINVAL, "the binary patch is damaged; make it again");
    return r;
}
