/* Whether a file holds a secret. The input is its path, and then its content. */
#include "lib/base/secret_file.h"
#include "tests/fuzz/support/fuzz.h"

#define KEY "\n-----BEGIN PRIVATE KEY-----\nAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\n"

void fuzz(struct slice input)
{
    const char *path = fuzz_string(fuzz_take_field(&input));
    AUTO_FREE char *deeper = xasprintf("folder/%s", path);
    AUTO_BUF struct buf with_key = {0};

    ensure(secret_file_matches(path, input) == secret_file_matches(deeper, input));
    buf_append(&with_key, input);
    buf_puts(&with_key, KEY);
    ensure(secret_file_matches(path, fuzz_copy(buf_slice(&with_key))));
}
