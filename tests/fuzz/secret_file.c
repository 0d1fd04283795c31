/* Whether a file holds a secret, and its certificates. The input is its path, then its content. */
#include "lib/base/secret_file.h"
#include "agent/system/java_store.h"
#include "tests/fuzz/support/fuzz.h"

#define KEY "\n-----BEGIN PRIVATE KEY-----\nAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n"

#define CERTIFICATE "\n-----BEGIN CERTIFICATE-----\nbGFzdCBvbmU=\n-----END CERTIFICATE-----\n"
#define STORE_SUM_BYTES 20

static void check_last_certificate_is_stored(struct slice before)
{
    AUTO_BUF struct buf bundle = {0}, store = {0};

    buf_append(&bundle, before);
    buf_puts(&bundle, CERTIFICATE);
    java_store_make(&store, fuzz_copy(buf_slice(&bundle)));
    ensure(slice_ends_with(slice_head(buf_slice(&store), store.len - STORE_SUM_BYTES),
                           "\x08last one"));
}

void fuzz(struct slice input)
{
    const char *path = fuzz_string(fuzz_take_field(&input));
    AUTO_FREE char *deeper = xasprintf("folder/%s", path);
    AUTO_BUF struct buf with_key = {0};

    ensure(secret_file_matches(path, input) == secret_file_matches(deeper, input));
    check_last_certificate_is_stored(input);
    buf_append(&with_key, input);
    buf_puts(&with_key, KEY);
    ensure(secret_file_matches(path, fuzz_copy(buf_slice(&with_key))));
}
