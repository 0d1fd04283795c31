/* A receiver against senders that no real agent would be. */
#include "lib/archive/transfer.h"

#include "lib/archive/packer.h"
#include "tests/unit/check.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#define FOLDER(path)                                                                               \
    {                                                                                              \
        path, .mode = S_IFDIR | 0755                                                               \
    }
#define FILE_OF(path, bytes)                                                                       \
    {                                                                                              \
        path, S_IFREG | 06755, bytes, .read = read_filler                                          \
    }
#define LINK(path, target)                                                                         \
    {                                                                                              \
        path, S_IFLNK | 0777, .symlink = (target)                                                  \
    }
#define ENTRIES(...) ((const struct packer_entry[]){__VA_ARGS__, {0}})

static struct {
    char *root;
    const struct packer_entry *entries; /* for the sender; or else */
    struct slice raw;
    struct transfer_target target;
    struct transfer_report report;
    struct error err;
    int sent;
    struct buf found;
} scene;

static ssize_t read_filler(UNUSED void *context, void *data, size_t size, UNUSED struct error *err)
{
    memset(data, 'x', size);
    return (ssize_t)size;
}

static ssize_t read_then_fail(void *context, void *data, size_t size, struct error *err)
{
    size_t *left = context;

    size = MIN(size, *left);
    *left -= size;
    return size ? read_filler(NULL, data, size, err) : error_set(err, EIO, "bad sector");
}

static int produce(struct packer *packer, UNUSED const char *path, struct error *err)
{
    int r = 0;

    for (const struct packer_entry *entry = scene.entries; entry->name && r == 0; entry++)
        r = packer_add(packer, entry, err);
    return r;
}

static void send_scene(void *argument)
{
    AUTO_STREAM struct stream *stream = argument;
    AUTO_TRANSFER_REPORT struct transfer_report report = {0};
    struct error err;

    scene.sent = scene.raw.data
                     ? stream_write(stream, scene.raw)
                     : transfer_send(stream, &(struct transfer_source){"", .produce = produce},
                                     &report, &err);
}

static int receive_scene(UNUSED void *unused)
{
    AUTO_GROUP struct fiber_group sender = {0};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        abort();
    fiber_start(&sender, send_scene, stream_from_socket(ends[0]));
    struct stream *stream = stream_from_socket(ends[1]);
    int r = transfer_receive(stream, &scene.target, &scene.report, &scene.err);
    stream_close(stream);
    fiber_group_wait(&sender, 0);
    return r;
}

static int receive(const struct packer_entry *entries, int64_t max_bytes)
{
    AUTO_FREE char *path = xasprintf("%s/target/", scene.root);

    scene.entries = entries;
    scene.target.path = path;
    scene.target.max_bytes = max_bytes;
    transfer_report_release(&scene.report);
    return fiber_main(receive_scene, NULL);
}

static int note_path(const char *path, const struct stat *st, UNUSED int type,
                     UNUSED struct FTW *at)
{
    assert_false(st->st_mode & (S_ISUID | S_ISGID));
    if (!S_ISDIR(st->st_mode))
        buf_printf(&scene.found, "%s\n", path + strlen(scene.root) + 1);
    return 0;
}

/* All but folders, in any order. */
static void assert_only(const char *const *paths)
{
    size_t len = 0;

    buf_clear(&scene.found);
    assert_int_equal(nftw(scene.root, note_path, 8, FTW_PHYS), 0);
    for (; *paths; paths++) {
        AUTO_FREE char *line = xasprintf("%s\n", *paths);

        len += strstr(buf_string(&scene.found), line) ? strlen(line) : SIZE_MAX / 2;
    }
    if (len != scene.found.len)
        fail_msg("found:\n%s", buf_string(&scene.found));
}
#define ASSERT_ONLY(...) assert_only((const char *const[]){__VA_ARGS__, NULL})

TEST(nothing_lands_outside)
{
    scene.target.name = "item";
    assert_int_equal(
        receive(ENTRIES(FOLDER("."), FILE_OF("../up", 1), FILE_OF("a/../../up", 1),
                        FILE_OF("/absolute", 1), LINK("out", ".."), LINK("root", "/"),
                        LINK("here", "."), LINK("chain", "here/.."), FILE_OF("here/through", 1),
                        LINK("a/b/deep", "../.."), {"moved", S_IFREG, .hardlink = "a/b/deep"},
                        {"stolen", S_IFREG, .hardlink = "../../secret"}),
                0),
        0);
    ASSERT_ONLY("target/item/absolute", "target/item/here", "target/item/a/b/deep");
    assert_int_equal(scene.report.skipped_count, 8);
}

TEST(even_an_allowed_link_is_never_followed)
{
    scene.target.all_links = true;
    assert_int_equal(receive(ENTRIES(FOLDER("."), LINK("out", ".."), FILE_OF("out/escaped", 1),
                                     LINK("file", "../escaped"), FILE_OF("file", 1)),
                             0),
                     0);
    ASSERT_ONLY("target/out", "target/file");
}

TEST(the_item_cannot_be_a_link_or_replace_the_target)
{
    assert_int_equal(receive(ENTRIES(FILE_OF(".", 1)), 0), -EINVAL);
    scene.target.name = "item";
    assert_int_equal(receive(ENTRIES(LINK(".", "other")), 0), -EINVAL);
    ASSERT_ONLY(NULL);
}

TEST(the_receiver_keeps_its_own_limit)
{
    int64_t huge = 10 * (int64_t)GIB;

    assert_int_equal(
        receive(ENTRIES(FOLDER("."), FILE_OF("small", 10), FILE_OF("huge", huge)), MIB), -EFBIG);
    assert_int_equal(scene.sent, -EREMOTE);
    ASSERT_ONLY("target/small");
}

TEST(half_a_file_never_lands)
{
    struct packer_entry failing = {"half", S_IFREG, 8 * MIB, .read = read_then_fail,
                                   .context = &(size_t){6 * MIB}};

    assert_int_equal(receive(ENTRIES(FOLDER("."), failing), 0), -EREMOTE);
    assert_string_equal(scene.err.message, "bad sector");
    ASSERT_ONLY(NULL);
}

TEST(a_new_folder_keeps_the_files_that_arrived)
{
    struct packer_entry failing = {"half", S_IFREG, 8 * MIB, .read = read_then_fail,
                                   .context = &(size_t){6 * MIB}};

    scene.target.name = "item";
    assert_int_equal(receive(ENTRIES(FOLDER("."), FILE_OF("a/first", 3), LINK("link", "a"),
                                     {"twin", S_IFREG, .hardlink = "a/first"}, failing),
                             0),
                     -EREMOTE);
    ASSERT_ONLY("target/item/a/first", "target/item/link", "target/item/twin");
    assert_int_equal(scene.report.file_count, 3);
    assert_int_equal(scene.report.bytes, 6);
    assert_non_null(strstr(json_as_string(scene.report.files->child), "/target/item/a/first"));
}

TEST(what_exists_is_kept)
{
    scene.target.on_conflict = TRANSFER_NUMBER;
    assert_int_equal(receive(ENTRIES(FOLDER("."), FILE_OF("a.tar.gz", 1), FILE_OF("b", 1)), 0), 0);
    assert_int_equal(receive(ENTRIES(FOLDER("."), FILE_OF("a.tar.gz", 1), FILE_OF("a.tar.gz", 2),
                                     FILE_OF("b/c", 1), FILE_OF("b/d", 1)),
                             0),
                     0);
    ASSERT_ONLY("target/a.tar.gz", "target/a-2.tar.gz", "target/b", "target/b-2/c", "target/b-2/d");
}

TEST(a_numbered_folder_lands_whole_or_not_at_all)
{
    struct packer_entry failing = {"half", S_IFREG, 8 * MIB, .read = read_then_fail,
                                   .context = &(size_t){0}};

    /* With two headers, the first file fills a block, so the archive stops between entries. */
    scene.target = (struct transfer_target){.name = "item", .on_conflict = TRANSFER_NUMBER};
    assert_int_equal(receive(ENTRIES(FOLDER("."), FILE_OF("whole", 255 * KIB), failing), 0),
                     -EREMOTE);
    ASSERT_ONLY(NULL);
}

TEST(nonsense_is_an_error)
{
    static const char oversized[] = "\x7f\0\0\0", cut[] = "\0\0\0\x09tar",
                      garbage[] = "\0\0\0\x03tar\0\0\0\0{}\n", bad_line[] = "\0\0\0\0{\n";
    const struct slice streams[] = {
        SLICE(oversized, sizeof(oversized) - 1), SLICE(cut, sizeof(cut) - 1),
        SLICE(garbage, sizeof(garbage) - 1), SLICE(bad_line, sizeof(bad_line) - 1)};

    for (size_t i = 0; i < ARRAY_SIZE(streams); i++) {
        scene.raw = streams[i];
        assert_true(receive(NULL, 0) < 0);
    }
    ASSERT_ONLY(NULL);
}

static int set_up(UNUSED void **state)
{
    memset(&scene, 0, sizeof(scene));
    scene.root = xasprintf("%s/transfer-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
    return !mkdtemp(scene.root);
}

static int remove_path(const char *path, UNUSED const struct stat *st, UNUSED int type,
                       UNUSED struct FTW *at)
{
    return remove(path);
}

static int tear_down(UNUSED void **state)
{
    AUTO_FREE char *root = scene.root;

    transfer_report_release(&scene.report);
    buf_free(&scene.found);
    return nftw(root, remove_path, 8, FTW_PHYS | FTW_DEPTH);
}

#define IN_SCENE(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCENE(nothing_lands_outside),
        IN_SCENE(even_an_allowed_link_is_never_followed),
        IN_SCENE(the_item_cannot_be_a_link_or_replace_the_target),
        IN_SCENE(the_receiver_keeps_its_own_limit),
        IN_SCENE(half_a_file_never_lands),
        IN_SCENE(a_new_folder_keeps_the_files_that_arrived),
        IN_SCENE(what_exists_is_kept),
        IN_SCENE(a_numbered_folder_lands_whole_or_not_at_all),
        IN_SCENE(nonsense_is_an_error),
    };

    (void)signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
