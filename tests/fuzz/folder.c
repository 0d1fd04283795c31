/* A workspace's list of its files; a path and a link's target; text to show; git's settings. */
#include "controller/features/folder/config.h"
#include "controller/features/folder/report.h"
#include "controller/features/folder/snapshot.h"
#include "lib/folder/name.h"
#include "tests/fuzz/support/fuzz.h"

#define CONTENT_MAX 256

static int skip_content(struct item *item, void *wire, struct error *err)
{
    char content[CONTENT_MAX];

    return wire_get_bytes(wire, content, item->size, err);
}

static void check_path(const char *path)
{
    AUTO_FREE char *enclosed = xasprintf("/%s/", path);

    ensure(!strstr(enclosed, "//") && !strstr(enclosed, "/./") && !strstr(enclosed, "/../"));
    ensure(!strcasestr(enclosed, "/.git/"));
}

static void check_list(struct slice input)
{
    AUTO_STREAM struct stream *stream = fuzz_stream(input, fuzz_piece(input), NULL);
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    AUTO_ITEMS struct items known = {0}, changes = {0};
    struct wire wire = {.stream = stream};

    items_add(&known, &(struct item){.version.type = FILE_PLAIN, .path = "known"}, IGNORE_ERROR);
    if (snapshot_read(
            &(struct snapshot_source){&wire, &known, &known, CONTENT_MAX, skip_content, &wire},
            &snapshot, IGNORE_ERROR) < 0)
        return;

    const struct items *files = &snapshot.files;
    for (size_t i = 0; i < files->count; i++) {
        check_path(files->at[i].path);
        ensure(items_find(files, files->at[i].path) == &files->at[i]);
        for (size_t j = 0; j < i; j++)
            ensure(!skip_folder(files->at[i].path, files->at[j].path));
    }
    ensure(snapshot_compare(files, files, &changes, IGNORE_ERROR) == 0 && !changes.count);
}

static void check_link(const char *path, const char *target)
{
    AUTO_FREE char *whole = xasprintf("%s/../%s", path, target);
    struct slice part;
    int depth = 0;

    if (!name_is_below(path) || name_is_in_git(path))
        return;
    check_path(path);
    if (!name_link_stays_inside(path, target))
        return;
    for (struct slice rest = slice_of(whole); slice_split(&rest, '/', &part);) {
        depth += slice_is(part, "..") ? -1 : part.len && !slice_is(part, ".");
        ensure(depth >= 0 && !slice_is_any_case(part, ".git"));
    }
}

static void check_text(struct slice input)
{
    AUTO_BUF struct buf shown = {0};

    report_make_visible(&shown, input, false);
    ensure(fuzz_is_utf8(buf_slice(&shown)));
    for (size_t i = 0; i < shown.len; i++)
        ensure((unsigned char)shown.data[i] >= ' ');
}

/* Whatever a key or a value holds, each setting is two lines, and a password does not get through.
 */
static void check_config(struct slice input)
{
    const char *text = fuzz_string(input);
    AUTO_BUF struct buf out = {0};
    struct slice line;

    /* With both of these in it, a password would be a host and a path. */
    for (const char *const *end = (const char *[]){"@", "/", NULL}; *end; end++) {
        AUTO_FREE char *url =
            xasprintf("remote.a.url\nhttps://me:\1%.*s@host/", (int)strcspn(text, *end), text);

        ensure(config_carry_over(slice_of(url), &out) && !fuzz_has_any(buf_slice(&out), "\1"));
    }
    config_carry_over(input, &out);
    for (struct slice rest = buf_slice(&out); slice_split(&rest, '\n', &line);) {
        ensure(slice_starts_with(line, "[") && slice_ends_with(line, "]"));
        ensure(slice_split(&rest, '\n', &line) && slice_starts_with(line, "\t") &&
               slice_ends_with(line, "\""));
    }
}

void fuzz(struct slice input)
{
    fuzz_in_fiber(check_list, input);
    check_text(input);
    check_config(input);

    const char *path = fuzz_string(fuzz_take_field(&input));
    check_link(path, fuzz_string(input));
}
