#include "controller/features/folder/patch.h"

#include "controller/features/folder/objects.h"
#include "controller/features/folder/repository.h"

#include <nettle/base16.h>
#include <nettle/sha1.h>

#define STORE_ID_LEN ((size_t)GIT_ID_SIZE - 1)

/* An id of zeros, for a file that is absent, stays one. */
static int add_sha1_of(const struct folder *folder, struct slice id, struct buf *out,
                       struct error *err)
{
    AUTO_FREE char *hex = slice_to_string(id);
    AUTO_GIT struct local_git git = {WORDS("cat-file", "blob", hex), .own = folder->store};
    uint8_t sum[SHA1_DIGEST_SIZE] = {0};
    char digits[BASE16_ENCODE_LENGTH(SHA1_DIGEST_SIZE)];
    struct sha1_ctx state;

    if (slice_span(id, "0") < id.len) {
        int r = local_git_run(&git, err);
        if (r < 0)
            return r;
        AUTO_FREE char *header = xasprintf("blob %zu", git.output.len);
        sha1_init(&state);
        sha1_update(&state, strlen(header) + 1, (const uint8_t *)header);
        sha1_update(&state, git.output.len, (const uint8_t *)(git.output.data ?: ""));
        sha1_digest(&state, sizeof(sum), sum);
    }
    base16_encode_update(digits, sizeof(sum), sum);
    buf_append(out, SLICE(digits, sizeof(digits)));
    return 0;
}

/* Only a binary file's "index OLD..NEW" has whole ids, and git checks only those. */
static int convert_to_sha1(const struct folder *folder, struct slice patch, struct buf *out,
                           struct error *err)
{
    struct slice line;
    int r = 0;

    while (r == 0 && slice_split(&patch, '\n', &line)) {
        struct slice old = line;

        if (slice_eat(&old, "index ") && slice_span(old, "0123456789abcdef") == STORE_ID_LEN) {
            struct slice new = slice_skip(old, STORE_ID_LEN + strlen(".."));

            buf_puts(out, "index ");
            r = add_sha1_of(folder, slice_head(old, STORE_ID_LEN), out, err);
            buf_puts(out, "..");
            r = r ?: add_sha1_of(folder, slice_head(new, STORE_ID_LEN), out, err);
            line = slice_skip(new, STORE_ID_LEN);
        }
        buf_append(out, line);
        buf_putc(out, '\n');
    }
    return r;
}

/* Git reads a patch's paths from the repository's top, and passes over those outside its folder. */
int patch_of_changes(const struct folder *folder, const struct items *changes, struct buf *out,
                     struct error *err)
{
    AUTO_REPOSITORY struct owners_repository repository = {0};
    AUTO_ITEMS struct items from_top = {0};
    AUTO_BUF struct buf patch = {0};

    int r = repository_open(folder->path, &repository, err);
    const char *part = r == 0 ? skip_folder(folder->path, repository.top) ?: "" : "";
    part += *part == '/';
    r = r == -ENOENT ? 0 : r;
    for (size_t i = 0; r == 0 && i < changes->count; i++) {
        AUTO_FREE char *path = xasprintf("%s%s%s", part, *part ? "/" : "", changes->at[i].path);
        struct item change = changes->at[i];

        change.path = path;
        r = items_add(&from_top, &change, err);
    }
    r = r ?: objects_diff(folder, &from_top, WORDS("--binary"), &patch, err);
    if (r == 0 && repository.is_sha256)
        buf_append(out, buf_slice(&patch));
    else if (r == 0)
        r = convert_to_sha1(folder, buf_slice(&patch), out, err);
    return r ?: buf_check(out, "the patch", err);
}
