#include "lib/mcp/tool.h"
#include "tests/unit/check.h"

static const struct param *const params =
    PARAMS({"command", PARAM_STRING, .required = true}, {.name = "stdin", .type = PARAM_BYTES},
           {"wait_seconds", PARAM_INT, .max = 900}, {.name = "tty", .type = PARAM_BOOL},
           {"restart", PARAM_STRING, .choices = CHOICES("always", "never")},
           {.name = "env", .type = PARAM_STRING_MAP}, {.name = "after", .type = PARAM_STRINGS},
           {"files", PARAM_RECORDS, .fields = PARAMS({"path", PARAM_STRING, .required = true})});

/* Leaves the checked arguments, or the error, in err->message. */
static int check(const char *text, struct error *err)
{
    AUTO_JSON cJSON *args = NULL;
    AUTO_BUF struct buf printed = {0};

    assert_int_equal(json_parse(slice_of(text), &args, err), 0);
    int r = tool_check_args(params, args, err);
    if (r == 0 && json_print(&printed, args) == 0)
        error_format(err, 0, "%s", buf_string(&printed));
    return r;
}

TEST(arguments_are_taken_as_models_write_them)
{
    struct error err;

    assert_int_equal(
        check("{\"command\":42,\"wait_seconds\":\"30\",\"tty\":\"false\",\"restart\":\"\","
              "\"stdin\":\"\",\"files\":null,\"env\":{\"N\":1,\"B\":true},"
              "\"after\":\"[\\\"db\\\"]\"}",
              &err),
        0);
    assert_string_equal(err.message, "{\"command\":\"42\",\"wait_seconds\":30,\"tty\":false,"
                                     "\"stdin\":\"\",\"env\":{\"N\":\"1\",\"B\":\"true\"},"
                                     "\"after\":[\"db\"]}");
}

TEST(a_bad_argument_is_named_with_its_fix)
{
    static const char *const cases[][2] = {
        {"{}", "command is required"},
        {"{\"cmd\":\"x\"}", "unknown argument \"cmd\"; did you mean \"command\"?"},
        {"{\"command\":\"x\",\"waitSeconds\":1}", "did you mean \"wait_seconds\"?"},
        {"{\"workdir\":\"x\"}", "\"workdir\"; this tool takes command, "},
        {"{\"command\":\"a\\u0000b\"}", "command cannot hold a NUL"},
        {"{\"command\":[\"x\"]}", "command must be a string"},
        {"{\"command\":\"x\",\"wait_seconds\":1.5}", "must be a whole number"},
        {"{\"command\":\"x\",\"wait_seconds\":1e400}", "must be a whole number"},
        {"{\"command\":\"x\",\"wait_seconds\":901}", "must be from 0 to 900"},
        {"{\"command\":\"x\",\"tty\":\"maybe\"}", "tty must be true or false"},
        {"{\"command\":\"x\",\"restart\":\"often\"}", "choose from: always, never"},
        {"{\"command\":\"x\",\"env\":{\"A\":[]}}", "env must be an object of strings"},
        {"{\"command\":\"x\",\"files\":[{}]}", "in files: path is required"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct error err;

        assert_true(check(cases[i][0], &err) < 0);
        assert_says(err, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arguments_are_taken_as_models_write_them),
        cmocka_unit_test(a_bad_argument_is_named_with_its_fix),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
