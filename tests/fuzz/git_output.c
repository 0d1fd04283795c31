/* What git prints about a folder of the owner's, and what a step in the workspace answers. */
#include "controller/features/folder/git_output.h"
#include "controller/features/folder/repository.h"
#include "tests/fuzz/support/fuzz.h"

#include <nettle/base16.h>

/* Written again, the names are the list, less a last one that was cut short. */
static void check_names(struct slice input)
{
    AUTO_BUF struct buf again = {0};
    struct slice rest = input;

    for (const char *name; (name = slice_next_string(&rest));)
        buf_add_string(&again, slice_of(name));
    ensure(strlen(fuzz_string(rest)) == rest.len);
    buf_append(&again, rest);
    ensure(slice_equal(buf_slice(&again), input));
}

/* A name becomes a file's in the new .git, or a line of its packed-refs. */
static void check_refs(struct slice rest)
{
    for (struct listed_ref ref; git_output_next_ref(&rest, &ref);) {
        AUTO_FREE char *enclosed = xasprintf("/%s/", fuzz_string(ref.name));

        ensure(skip_prefix(enclosed, "/refs/") && !strstr(enclosed, "/../"));
        ensure(strlen(enclosed) == ref.name.len + 2 && !strpbrk(enclosed, " \n"));
        ensure(local_git_is_id(ref.id) && !fuzz_has_any(ref.target, "\n"));
    }
}

static void check_object(struct slice input)
{
    struct slice rest = input, id = SLICE_NONE;
    char hex[GIT_ID_SIZE] = "";
    struct version version;

    slice_split(&rest, ' ', &id);
    if (!git_output_version(fuzz_copy(id), &version))
        return;
    base16_encode_update(hex, sizeof(version.id), version.id);
    ensure(slice_is(id, hex));

    int64_t size = git_output_blob_size(input, hex);
    ensure(size < 0 || (slice_eat(&rest, "blob ") && strtoll(fuzz_string(rest), NULL, 10) == size));
    *hex ^= 1;
    ensure(git_output_blob_size(input, hex) < 0);
}

/* Whatever else is set, the hooks and a file that is included are pointed out. */
static void check_configured(struct slice input)
{
    static const char last[] = "\0include.path\n../team";
    AUTO_BUF struct buf config = {0}, paths = {0};
    const char *path, *latest = NULL;

    buf_append(&config, input);
    buf_append(&config, SLICE(last, sizeof(last)));
    git_output_configured_paths(slice_of("/top\n/common\n"), fuzz_copy(buf_slice(&config)), &paths);
    struct slice rest = buf_slice(&paths);
    ensure(streq(slice_next_string(&rest), "/common/hooks"));
    for (; (path = slice_next_string(&rest)); latest = path)
        ensure(*path == '/');
    ensure(!rest.len && streq(latest, "/common/../team"));
}

static void check_repository(const char *text)
{
    AUTO_REPOSITORY struct owners_repository read = {0};

    if (!repository_parse(text, &read))
        return;
    AUTO_FREE char *again = xasprintf("%s\n%s\n%s\n%s", read.top, read.git_dir, read.common_dir,
                                      read.is_sha256 ? "sha256" : "sha1");
    ensure(streq(again, text));
}

/* The workspace chooses these words, and the owner's terminal gets them. */
static void check_step(struct slice input)
{
    AUTO_STREAM struct stream *step = fuzz_stream(input, fuzz_piece(input), NULL);
    AUTO_FREE char *said = NULL;
    struct error err = {""};

    int r = repository_hear_step(step, &said, &err);
    ensure(r < 0 ? *err.message != '\0' : said && slice_starts_with(input, "ok "));
    ensure(!fuzz_has_any(slice_of(said ?: err.message), "\a\b\n\r\x1b\x7f"));
}

void fuzz(struct slice input)
{
    check_names(input);
    check_refs(input);
    check_object(input);
    check_configured(input);
    check_repository(fuzz_string(input));
    fuzz_in_fiber(check_step, input);
}
