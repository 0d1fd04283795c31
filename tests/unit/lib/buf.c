#include "lib/base/units.h"
#include "lib/base/utf8.h"
#include "tests/unit/check.h"

TEST(an_append_past_the_limit_adds_nothing_and_sticks)
{
    AUTO_BUF struct buf buf = BUF_LIMITED(4);
    struct error err;

    assert_int_equal(buf_puts(&buf, "abc"), 0);
    assert_int_equal(buf_puts(&buf, "de"), -ENOBUFS);
    assert_int_equal(buf_putc(&buf, 'd'), -ENOBUFS);
    assert_slice(buf_slice(&buf), "abc");
    assert_int_equal(buf_check(&buf, "the word", &err), -ENOBUFS);
    assert_string_equal(err.message, "the word is larger than the limit of 4 bytes");

    buf_clear(&buf);
    assert_int_equal(buf_printf(&buf, "%d", 1234), 0);
    assert_string_equal(buf_string(&buf), "1234");
}

TEST(a_queue_stays_within_its_limit)
{
    AUTO_BUF struct buf queue = BUF_LIMITED(1000);
    char next_in = 0, next_out = 0;

    for (size_t round = 0; round < 5000; round++) {
        for (size_t n = MIN(round % 97, buf_room(&queue)); n > 0; n--)
            assert_int_equal(buf_putc(&queue, next_in++), 0);
        for (size_t n = MIN(round % 89, queue.len); n > 0; n--) {
            assert_int_equal(queue.data[0], next_out++);
            buf_consume(&queue, 1);
        }
        assert_in_range(queue.consumed + queue.capacity, 0, 1001);
    }
}

TEST(bytes_with_a_nul_are_no_string)
{
    AUTO_BUF struct buf buf = {0};
    char fixed[4];

    buf_append(&buf, BYTES("a\0b"));
    assert_null(buf_string(&buf));
    assert_null(slice_to_string(buf_slice(&buf)));
    assert_false(slice_copy(buf_slice(&buf), fixed, sizeof(fixed)));
    assert_false(slice_copy(BYTES("four"), fixed, sizeof(fixed)));
}

TEST(integers_parse_whole_or_not_at_all)
{
    int64_t value = 0;

    assert_int_equal(slice_to_int(BYTES("-9223372036854775808"), INT64_MIN, 0, &value), 0);
    assert_true(value == INT64_MIN);
    assert_int_equal(slice_to_int(BYTES("9223372036854775808"), 0, INT64_MAX, &value), -ERANGE);
    assert_int_equal(slice_to_int(BYTES("12 "), 0, 99, &value), -EINVAL);
    assert_int_equal(slice_to_int(BYTES("-"), -1, 1, &value), -EINVAL);
    assert_true(value == INT64_MIN);
}

TEST(text_gets_a_mark_for_each_bad_byte)
{
    AUTO_BUF struct buf out = {0};

    utf8_append_text(&out, BYTES("long plain run é\0\xff|\xc0\x80|\xed\xa0\x80|😀"));
    assert_slice(buf_slice(&out), "long plain run é��|��|���|😀");
    assert_slice(utf8_trim_end(BYTES("a\xf0\x9f\x98")), "a");
    assert_slice(utf8_trim_end(BYTES("a😀")), "a😀");
    assert_slice(utf8_trim_start(BYTES("\x9f\x98\x80z")), "z");
}

TEST(control_codes_of_every_kind_are_masked)
{
    char text[] = "a\x1b[2J\x7f\xc2\x9b\x9b é\n";

    utf8_mask_controls(text, strlen(text), "\n");
    assert_string_equal(text, "a?[2J???? é\n");
}

TEST(sizes_and_durations_are_read_as_people_write_them)
{
    char text[UNITS_TEXT_SIZE];
    struct error err;
    int64_t value;

    assert_int_equal(units_parse_size("1.5 GB", &value, &err), 0);
    assert_int_equal(value, 1610612736);
    assert_string_equal(units_format_size(value, text), "1.5 GiB");
    assert_int_equal(units_parse_duration("24h", &value, &err), 0);
    assert_int_equal(value, 86400000);
    assert_int_equal(units_parse_size("-1", &value, &err), -EINVAL);
    assert_int_equal(units_parse_size("1e3", &value, &err), -EINVAL);
    assert_int_equal(units_parse_size("99999999t", &value, &err), -EINVAL);
    assert_string_equal(units_format_time(86400001, text), "1970-01-02T00:00:00.001Z");
}

TEST(an_error_can_wrap_itself)
{
    struct error err;

    assert_int_equal(error_sys(&err, ENOENT, "cannot open %s", "x"), -ENOENT);
    assert_int_equal(error_wrap(&err, -ENOENT, "step %d", 2), -ENOENT);
    assert_string_equal(err.message, "step 2: cannot open x: No such file or directory");
    assert_int_equal(error_set(&err, 0, "never a success"), -EIO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_append_past_the_limit_adds_nothing_and_sticks),
        cmocka_unit_test(a_queue_stays_within_its_limit),
        cmocka_unit_test(bytes_with_a_nul_are_no_string),
        cmocka_unit_test(integers_parse_whole_or_not_at_all),
        cmocka_unit_test(text_gets_a_mark_for_each_bad_byte),
        cmocka_unit_test(control_codes_of_every_kind_are_masked),
        cmocka_unit_test(sizes_and_durations_are_read_as_people_write_them),
        cmocka_unit_test(an_error_can_wrap_itself),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
