/* The most that one save lists and reads. Millions of files take minutes, so it starts near the
 * end. */
#include "controller/features/checkpoints/intake.h"
#include "tests/unit/check.h"

#include <sys/stat.h>

#define LISTED (64 * 1000 * 1000)
#define READ ((size_t)4 * 1000 * 1000)
#define SMALL 1
#define LARGE ((int64_t)MIB)

static int begin_save(void **state)
{
    struct intake *intake = *state = NEW(struct intake);
    AUTO_BUF struct buf frames = {0};
    struct db *db;

    assert_int_equal(db_open(":memory:", &db, IGNORE_ERROR), 0);
    intake_begin(intake, db, &(struct room_limits){GIB, 0, INT32_MAX}, GIB);
    frame_put(&frames, FRAME_SCOPE, slice_of("d"));
    return intake_take_listing(intake, buf_slice(&frames), IGNORE_ERROR);
}

static int end_save(void **state)
{
    AUTO_FREE struct intake *intake = *state;

    intake_release(intake);
    db_close(intake->db);
    return 0;
}

/* Each name must sort after the one before. */
static int list(struct intake *intake, char name, int64_t size, int64_t links, struct error *err)
{
    const char path[] = {'d', '\0', name};
    AUTO_BUF struct buf frames = {0};

    frame_put_entry(&frames, FRAME_ENTRY,
                    &(struct file_entry){SLICE(path, sizeof(path)), .mode = S_IFREG | 0644,
                                         .size = size, .inode = name, .links = links});
    return intake_take_listing(intake, buf_slice(&frames), err);
}

static void fill_but_for_one(struct buf *list, size_t item_size)
{
    assert_non_null(buf_reserve(list, (READ - 1) * item_size));
    buf_commit(list, (READ - 1) * item_size);
}

TEST(too_many_entries_fail_the_save)
{
    struct intake *intake = *state;
    struct error err;

    intake->listed = LISTED - 1;
    assert_int_equal(list(intake, 'a', SMALL, 1, &err), 0);
    assert_int_equal(list(intake, 'b', SMALL, 1, &err), -E2BIG);
    assert_says(err, "more than 64000000 files and folders; delete some");
}

static void assert_incomplete_after_one(struct intake *intake, int64_t size, int64_t links)
{
    assert_int_equal(list(intake, 'a', size, links, IGNORE_ERROR), 0);
    assert_false(intake->lacks_names);
    assert_int_equal(list(intake, 'b', size, links, IGNORE_ERROR), 0);
    assert_true(intake->lacks_names);
}

/* The one too many is recorded as unsaved, and a file of the other size is still read. */
static void go_past(struct intake *intake, enum intake_queue full, int64_t size,
                    enum intake_queue other, int64_t other_size)
{
    fill_but_for_one(&intake->queues[full], sizeof(struct wanted_file));
    assert_incomplete_after_one(intake, size, 1);
    assert_int_equal(list(intake, 'c', other_size, 1, IGNORE_ERROR), 0);
    assert_int_equal(intake->queues[full].len, READ * sizeof(struct wanted_file));
    assert_int_equal(intake->queues[other].len, sizeof(struct wanted_file));
    assert_int_equal(DB_RUN(intake->db, "SELECT count(*) FROM versions WHERE unsaved"), 3);
}

TEST(too_many_small_files_leave_it_incomplete)
{
    go_past(*state, QUEUE_SMALL, SMALL, QUEUE_LARGE, LARGE);
}

TEST(so_do_too_many_large_ones)
{
    go_past(*state, QUEUE_LARGE, LARGE, QUEUE_SMALL, SMALL);
}

TEST(and_too_many_whose_other_names_may_have_changed)
{
    struct intake *intake = *state;

    fill_but_for_one(&intake->inodes, sizeof(int64_t));
    assert_incomplete_after_one(intake, SMALL, 2);
}

#define IN_A_SAVE(test) cmocka_unit_test_setup_teardown(test, begin_save, end_save)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_SAVE(too_many_entries_fail_the_save),
        IN_A_SAVE(too_many_small_files_leave_it_incomplete),
        IN_A_SAVE(so_do_too_many_large_ones),
        IN_A_SAVE(and_too_many_whose_other_names_may_have_changed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
