/* SHA-256 and base64, from Nettle. */
#pragma once

#include "lib/base/buf.h"

#include <nettle/sha2.h>

#define SHA256_HEX_SIZE 65
#define SHA256_BASE64URL_SIZE 44 /* unpadded */

void digest_sha256(struct slice bytes, uint8_t digest[SHA256_DIGEST_SIZE]);
void digest_sha256_hex(struct slice bytes, char hex[SHA256_HEX_SIZE]);
void digest_sha256_finish(struct sha256_ctx *state, char hex[SHA256_HEX_SIZE]);
void digest_sha256_base64url(struct slice bytes, char text[SHA256_BASE64URL_SIZE]);

/* Takes the same time wherever the two differ, and whatever their lengths have in common. */
bool digest_equal_secret(struct slice a, struct slice b);

/* Both append to `out`. Decoding skips white space, and returns -EINVAL for anything else amiss. */
int base64_append(struct buf *out, struct slice bytes);
int base64_decode_append(struct buf *out, struct slice text);
