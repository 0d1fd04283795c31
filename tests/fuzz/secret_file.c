/*
 * Whether a file holds a secret, and its certificates; and git's list of the new files to look at.
 * The input is a path, then the content.
 */
#include "lib/base/secret_file.h"
#include "agent/project/new_files.h"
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

/* No entry can hide the one after it, or a key would be committed unseen. */
static void check_new_files(struct slice input)
{
    static const char last[] = "\0?? key";
    AUTO_BUF struct buf status = {0};
    struct slice name, latest = SLICE_NONE;

    for (struct slice rest = input; new_files_next(&rest, &name);)
        ensure(name.len && strlen(name.data) == name.len);
    buf_append(&status, input);
    buf_append(&status, SLICE(last, sizeof(last)));
    for (struct slice rest = buf_slice(&status); new_files_next(&rest, &name);)
        latest = name;
    ensure(slice_is(latest, "key"));
}

void fuzz(struct slice input)
{
    const char *path = fuzz_string(fuzz_take_field(&input));
    AUTO_FREE char *deeper = xasprintf("folder/%s", path);
    AUTO_BUF struct buf with_key = {0};

    check_new_files(input);
    ensure(secret_file_matches(path, input) == secret_file_matches(deeper, input));
    check_last_certificate_is_stored(input);
    buf_append(&with_key, input);
    buf_puts(&with_key, KEY);
    ensure(secret_file_matches(path, fuzz_copy(buf_slice(&with_key))));
}
