#include "agent/exec/job_log.h"

#include "agent/exec/excerpt.h"
#include "lib/base/utf8.h"
#include "tests/unit/check.h"

#define AUTO_LOG CLEANUP(job_log_free)
#define PIECE_MAX 100000

static char byte_at(uint64_t offset)
{
    return (char)(offset % 251);
}

static void append_pattern(struct job_log *log, size_t len)
{
    static char bytes[PIECE_MAX];

    for (size_t i = 0; i < len; i++)
        bytes[i] = byte_at(log->size + i);
    job_log_append(log, SLICE(bytes, len));
}

TEST(every_offset_gives_its_own_byte)
{
    AUTO_LOG struct job_log log = {0};
    unsigned seed = 1;

    while (log.size < 3 * JOB_LOG_TAIL_MAX) {
        AUTO_BUF struct buf read = {0};

        append_pattern(&log, 1 + (size_t)rand_r(&seed) % PIECE_MAX);
        if (rand_r(&seed) % 8 == 0)
            job_log_shrink(&log);
        assert_true(job_log_total() <= JOB_LOG_BLOCK + JOB_LOG_TAIL_MAX);

        uint64_t from = (uint64_t)rand_r(&seed) % log.size, offset = from;
        uint64_t start = from + job_log_read(&log, &offset, PIECE_MAX, &read);
        assert_true(read.len > 0);
        assert_int_equal(offset, start + read.len);
        for (size_t i = 0; i < read.len; i++)
            assert_int_equal(read.data[i], byte_at(start + i));
    }
}

TEST(keeps_both_ends_and_counts_the_rest)
{
    AUTO_LOG struct job_log log = {0};
    AUTO_BUF struct buf head = {0}, tail = {0};
    uint64_t offset = 0;

    for (int i = 0; i < 10; i++)
        append_pattern(&log, PIECE_MAX);
    while (job_log_shrink(&log))
        continue;
    assert_int_equal(job_log_read(&log, &offset, SIZE_MAX, &head), 0);
    assert_int_equal(job_log_read(&log, &offset, SIZE_MAX, &tail), log.dropped);
    assert_int_equal(head.len, JOB_LOG_BLOCK);
    assert_true(tail.len > JOB_LOG_BLOCK);
    assert_int_equal(head.len + log.dropped + tail.len, 10 * PIECE_MAX);

    job_log_free(&log);
    assert_int_equal(job_log_total(), 0);
}

static void format_excerpt(const struct job_log *log, size_t max, struct buf *out)
{
    CLEANUP(excerpt_free) struct excerpt excerpt = {0};

    excerpt_take(&excerpt, log, 0, log->size, max, OUTPUT_PIPE);
    excerpt_format(&excerpt, max, true, out);
}

TEST(an_excerpt_finds_text_between_long_redraws)
{
    AUTO_LOG struct job_log log = {0};
    AUTO_BUF struct buf out = {0};

    for (int i = 0; i < 100000; i++)
        job_log_append(&log, slice_of(i == 50000 ? "\nwarning\n" : "\r[=====>    ] 50%"));
    format_excerpt(&log, 200, &out);
    assert_string_equal(buf_string(&out), "[=====>    ] 50%\nwarning\n[=====>    ] 50%");
}

TEST(no_cut_or_gap_breaks_a_character)
{
    AUTO_LOG struct job_log log = {0};

    for (int i = 0; i < 100000; i++)
        job_log_append(&log, slice_of("日"));
    while (job_log_shrink(&log))
        continue;
    for (size_t max = 1; max < 200000; max = max * 3 + 1) {
        AUTO_BUF struct buf out = {0};

        format_excerpt(&log, max, &out);
        assert_true(out.len <= max);
        assert_true(utf8_is_text(buf_slice(&out)));
        assert_null(strstr(buf_string(&out), UTF8_REPLACEMENT));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_offset_gives_its_own_byte),
        cmocka_unit_test(keeps_both_ends_and_counts_the_rest),
        cmocka_unit_test(an_excerpt_finds_text_between_long_redraws),
        cmocka_unit_test(no_cut_or_gap_breaks_a_character),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
