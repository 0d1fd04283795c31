#include "lib/base/digest.h"

#include <nettle/base16.h>
#include <nettle/base64.h>
#include <nettle/memops.h>

#define DECODE_BATCH (4 * KIB)

void digest_sha256(struct slice bytes, uint8_t digest[SHA256_DIGEST_SIZE])
{
    struct sha256_ctx state;

    sha256_init(&state);
    if (bytes.len)
        sha256_update(&state, bytes.len, (const uint8_t *)bytes.data);
    sha256_digest(&state, SHA256_DIGEST_SIZE, digest);
}

void digest_sha256_hex(struct slice bytes, char hex[SHA256_HEX_SIZE])
{
    uint8_t digest[SHA256_DIGEST_SIZE];

    digest_sha256(bytes, digest);
    base16_encode_update(hex, sizeof(digest), digest);
    hex[SHA256_HEX_SIZE - 1] = '\0';
}

void digest_sha256_finish(struct sha256_ctx *state, char hex[SHA256_HEX_SIZE])
{
    uint8_t digest[SHA256_DIGEST_SIZE];

    sha256_digest(state, sizeof(digest), digest);
    base16_encode_update(hex, sizeof(digest), digest);
    hex[SHA256_HEX_SIZE - 1] = '\0';
}

void digest_sha256_base64url(struct slice bytes, char text[SHA256_BASE64URL_SIZE])
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    struct base64_encode_ctx state;

    digest_sha256(bytes, digest);
    base64url_encode_init(&state);
    size_t len = base64_encode_update(&state, text, sizeof(digest), digest);
    base64_encode_final(&state, text + len);
    text[SHA256_BASE64URL_SIZE - 1] = '\0'; /* over the padding */
}

bool digest_equal_secret(struct slice a, struct slice b)
{
    uint8_t first[SHA256_DIGEST_SIZE], second[SHA256_DIGEST_SIZE];

    digest_sha256(a, first);
    digest_sha256(b, second);
    return memeql_sec(first, second, SHA256_DIGEST_SIZE);
}

int base64_append(struct buf *out, struct slice bytes)
{
    size_t len = BASE64_ENCODE_RAW_LENGTH(bytes.len);
    char *space = buf_reserve(out, len);

    if (!space)
        return -ENOBUFS;
    if (bytes.len)
        base64_encode_raw(space, bytes.len, (const uint8_t *)bytes.data);
    buf_commit(out, len);
    return 0;
}

int base64_decode_append(struct buf *out, struct slice text)
{
    uint8_t batch[BASE64_DECODE_LENGTH(DECODE_BATCH)];
    struct base64_decode_ctx state;

    /* In batches, so that the buffer's limit applies to the true length and not to an estimate. */
    base64_decode_init(&state);
    for (; text.len; text = slice_skip(text, DECODE_BATCH)) {
        size_t len = sizeof(batch);

        if (!base64_decode_update(&state, &len, batch, MIN(text.len, DECODE_BATCH), text.data))
            return -EINVAL;
        if (buf_append(out, SLICE(batch, len)) < 0)
            return -ENOBUFS;
    }
    return base64_decode_final(&state) ? 0 : -EINVAL;
}
