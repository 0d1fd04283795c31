#include "controller/base/env_file.h"
#include "tests/unit/check.h"

/* Leaves the values as JSON, or the error, in err->message. */
static int parse(struct slice text, struct error *err)
{
    AUTO_JSON cJSON *values = NULL;
    AUTO_BUF struct buf printed = {0};

    int r = env_file_parse(text, &values, err);
    if (r == 0 && json_print(&printed, values) == 0)
        error_format(err, 0, "%s", buf_string(&printed));
    return r;
}

TEST(every_way_of_saving_gives_the_same_values)
{
    const struct slice files[] = {
        BYTES("A=é\nB=2\n"),
        BYTES("\xef\xbb\xbf"
              "A=é\r\nB=2"),
        BYTES("A=é\rB=2\r"),
        BYTES("A=é\xc2\xa0\nB=\xc2\xa0"
              "2\xc2\xa0 # two"),
        BYTES("# note\n\n  export A = \"é\"  # why\n\texport\tB='2'\t\n#B=3"),
        BYTES("A=old\nB=2 # two\nA=é \n"),
        BYTES("\xff\xfe"
              "A\0=\0\xe9\0\r\0\n\0"
              "B\0=\0"
              "2\0"),
        BYTES("\xfe\xff\0A\0=\0\xe9\0\n\0B\0=\0"
              "2"),
    };

    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        struct error err;

        assert_int_equal(parse(files[i], &err), 0);
        assert_string_equal(err.message, "{\"A\":\"é\",\"B\":\"2\"}");
    }
}

TEST(values_stay_as_they_were_written)
{
    struct error err;

    assert_int_equal(
        parse(BYTES("T=a#b$HOME=c\nE=\nC= # none\nP='C:\\new'\nQ=\"x\\\"\n#y\\n\"\n"), &err), 0);
    assert_string_equal(err.message,
                        "{\"T\":\"a#b$HOME=c\",\"E\":\"\",\"C\":\"\",\"P\":\"C:\\\\new\","
                        "\"Q\":\"x\\\"\\n#y\\n\"}");
}

TEST(a_bad_line_is_named_without_showing_its_value)
{
    static const char *const cases[][2] = {
        {"A=\"1\n2\"\nhunter2\n", "line 3: expected NAME=VALUE"},
        {"\nA=\"hunter2\nB=2\n", "line 2: the quote \" is never closed"},
        {"A='hunter2' and more\n", "line 1: text follows the closing quote"},
        {"A=“hunter2”\n", "curly quotes"},
        {"A=hunter2\xe9\n", "not UTF-8"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error err;

        assert_int_equal(parse(slice_of(cases[i][0]), &err), -EINVAL);
        assert_says(err, cases[i][1]);
        assert_null(strstr(err.message, "hunter2"));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_of_saving_gives_the_same_values),
        cmocka_unit_test(values_stay_as_they_were_written),
        cmocka_unit_test(a_bad_line_is_named_without_showing_its_value),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
