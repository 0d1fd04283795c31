#include "agent/system/java_store.h"

#include "lib/base/digest.h"

#include <limits.h>
#include <nettle/sha1.h>

#define MAGIC 0xfeedfeed
#define VERSION 2
#define TRUSTED_CERTIFICATE 2

/* The format's checksum begins with the password, in UTF-16, and then these words. */
#define PASSWORD "changeit"
#define CHECKSUM_WORDS "Mighty Aphrodite"

static void put_number(struct buf *out, uint64_t number, size_t bytes)
{
    while (bytes-- > 0)
        buf_putc(out, (char)(number >> (bytes * CHAR_BIT)));
}

static void put_text(struct buf *out, const char *text)
{
    put_number(out, strlen(text), sizeof(uint16_t));
    buf_puts(out, text);
}

static bool put_entry(struct buf *out, size_t number, struct slice base64)
{
    AUTO_FREE char *alias = xasprintf("authority-%zu", number);
    AUTO_BUF struct buf certificate = {0};

    if (base64_decode_append(&certificate, base64) < 0 || !certificate.len)
        return false;
    put_number(out, TRUSTED_CERTIFICATE, sizeof(uint32_t));
    put_text(out, alias);
    put_number(out, 0, sizeof(uint64_t)); /* when it was added */
    put_text(out, "X.509");
    put_number(out, certificate.len, sizeof(uint32_t));
    buf_append(out, buf_slice(&certificate));
    return true;
}

static void put_checksum(struct buf *store)
{
    uint8_t sum[SHA1_DIGEST_SIZE];
    struct sha1_ctx state;

    sha1_init(&state);
    for (const char *c = PASSWORD; *c; c++)
        sha1_update(&state, sizeof(uint16_t), (const uint8_t[]){0, (uint8_t)*c});
    sha1_update(&state, strlen(CHECKSUM_WORDS), (const uint8_t *)CHECKSUM_WORDS);
    sha1_update(&state, store->len, (const uint8_t *)store->data);
    sha1_digest(&state, sizeof(sum), sum);
    buf_append(store, SLICE(sum, sizeof(sum)));
}

void java_store_make(struct buf *store, struct slice pem_bundle)
{
    AUTO_BUF struct buf entries = {0};
    const char *begun = NULL;
    struct slice line;
    size_t count = 0;

    while (slice_split(&pem_bundle, '\n', &line)) {
        if (slice_starts_with(line, "-----BEGIN CERTIFICATE-----"))
            begun = pem_bundle.data;
        else if (begun && slice_starts_with(line, "-----END ")) {
            count += put_entry(&entries, count, SLICE(begun, (size_t)(line.data - begun)));
            begun = NULL;
        }
    }
    put_number(store, MAGIC, sizeof(uint32_t));
    put_number(store, VERSION, sizeof(uint32_t));
    put_number(store, count, sizeof(uint32_t));
    buf_append(store, buf_slice(&entries));
    put_checksum(store);
}
