#include "agent/services/definition.h"

#include "tests/unit/check.h"

static struct definition *parse(const char *text)
{
    struct definition *definition = NULL;
    struct error err;

    if (definition_parse(slice_of(text), &definition, &err) < 0)
        fail_msg("%s", err.message);
    return definition;
}

TEST(reads_every_key)
{
    AUTO_DEFINITION struct definition *read = parse(
        "version = 1\ncommand = printf 'a\\n' # kept\ncwd = my app\nenv = A=b=c\nenv = EMPTY=\n"
        "restart = always\nready_port = 3000\nafter = db, cache\nafter = queue\n");

    assert_string_equal(read->command, "printf 'a\\n' # kept");
    assert_string_equal(read->cwd, "my app");
    assert_string_equal(json_get_string(read->env, "A"), "b=c");
    assert_string_equal(json_get_string(read->env, "EMPTY"), "");
    assert_int_equal(read->restart, CONTROL_RESTART_ALWAYS);
    assert_int_equal(read->ready_port, 3000);
    assert_int_equal(cJSON_GetArraySize(read->after), 3);
    assert_string_equal(json_as_string(cJSON_GetArrayItem(read->after, 1)), "cache");
}

TEST(reads_it_however_it_was_typed)
{
    static const char *const spellings[] = {
        "\xef\xbb\xbf"
        "command = run\r\ncwd = /a b\r\nenv = A=b c\r\nready_port = 80\r\n",
        "command\xc2\xa0=\xc2\xa0run\ncwd = /a b\xc2\xa0\nenv = A=b c\nready_port = 80",
        "command = run\rcwd = /a b\renv = A=b c\rready_port = 80\r",
        "\n  # note\n; note\n\tCommand\t=\trun  \nCWD=/a b\nenv=A = b c\nReady-Port=80",
        "command = \"run\"\ncwd = '/a b'\nenv = A=\"b c\"\nready_port = \"80\"\nafter =\n",
        "command = run\ncwd = \"/a b\"\nenv = \"A=b c\"\nready_port = 80 # web\n"
        "restart = on_failure\n",
    };
    AUTO_DEFINITION struct definition *plain =
        parse("command = run\ncwd = /a b\nenv = A=b c\nready_port = 80\n");

    for (size_t i = 0; i < ARRAY_SIZE(spellings); i++) {
        AUTO_DEFINITION struct definition *read = parse(spellings[i]);

        if (!definition_equal(read, plain))
            fail_msg("misread: %s", spellings[i]);
    }
}

TEST(reads_what_powershell_writes)
{
    AUTO_DEFINITION struct definition *read = NULL;
    struct error err;

    assert_int_equal(definition_parse(BYTES("\xff\xfe"
                                            "c\0o\0m\0m\0a\0n\0d\0=\0\xe9\0\r\0\n\0"),
                                      &read, &err),
                     0);
    assert_string_equal(read->command, "é");
}

TEST(any_text_survives_being_stored)
{
    static const char *const texts[] = {
        "a\nrestart = never", " padded\t", "\"quoted\"",   "'quoted'", "\"my prog\" \"arg\"",
        "back\\slash\\n",     "a\rb",      "# no comment", "=",        "\xc3\xa9\x01",
        "npm\xc2\xa0run",
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        AUTO_DEFINITION struct definition *written = definition_new();
        AUTO_BUF struct buf text = {0};

        written->command = xstrdup(texts[i]);
        written->cwd = xstrdup(texts[i]);
        assert_int_equal(definition_add_env(written, "A", texts[i], &err), 0);
        definition_print(&text, written);

        AUTO_DEFINITION struct definition *read = parse(buf_string(&text));
        if (!definition_equal(read, written))
            fail_msg("changed: %s", buf_string(&text));
    }
}

TEST(names_the_line_and_the_fault)
{
    static const struct {
        const char *text, *message;
    } cases[] = {
        {"", "no line command"},
        {"command =\n", "no line command"},
        {"command = a\ncommand = b\n", "line 2: command is set twice"},
        {"\ncommand: a\n", "line 2: expected key = value"},
        {"comand = a\n", "line 1: \"comand\" is none of"},
        {"command = a\nready_port = 65536\n", "line 2: ready_port must be"},
        {"command = a\nenv = A\n", "line 2: write it as env = NAME=value"},
        {"command = a\nenv = =b\n", "cannot name an environment variable"},
        {"command = a\nafter = ../b\n", "cannot name a service"},
        {"version = 2\nnew = key\n", "line 1: this Berth reads version 1"},
        {"command = caf\xe9\n", "line 1: it is not UTF-8"},
        {"command = npm\xc2\xa0run\n", "line 1: the command has no-break spaces"},
        {"\xff\xfe#", "UTF-16"},
    };
    struct definition *definition = NULL;
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_true(definition_parse(slice_of(cases[i].text), &definition, &err) < 0);
        assert_null(definition);
        assert_says(err, cases[i].message);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_key),
        cmocka_unit_test(reads_it_however_it_was_typed),
        cmocka_unit_test(reads_what_powershell_writes),
        cmocka_unit_test(any_text_survives_being_stored),
        cmocka_unit_test(names_the_line_and_the_fault),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
