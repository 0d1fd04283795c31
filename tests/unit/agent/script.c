#include "agent/exec/script.h"

#include "tests/unit/check.h"

static char *const environment[] = {"PATH=/usr/bin:/bin", NULL};

TEST(one_program_replaces_the_shell)
{
    static const char *const scripts[] = {
        "ls", "ls -l *.c $HOME\n", "./server --port=1", "sh -c 'a; b | c'", "ls \"it's; fine\"",
    };

    for (size_t i = 0; i < ARRAY_SIZE(scripts); i++)
        if (!script_is_one_program(scripts[i], environment))
            fail_msg("%s", scripts[i]);
}

TEST(anything_more_keeps_it)
{
    static const char *const scripts[] = {
        "",
        "ls; ls",
        "ls\nls",
        "ls && ls",
        "ls | cat",
        "ls &",
        "ls () { :; }",
        "echo a",
        "time ls",
        "A=1 ls",
        "no-such-it",
        "ls # it's\nls '",
        "ls \\'; ls \\'",
        "ls \"$(echo \"'\")\"; ls \"'\"",
        "ls $'\\''; ls ''",
        "cat <<E\nE",
    };

    for (size_t i = 0; i < ARRAY_SIZE(scripts); i++)
        if (script_is_one_program(scripts[i], environment))
            fail_msg("%s", scripts[i]);
    assert_false(script_is_one_program("ls", (char *const[]){"BASH_FUNC_ls%%=() { :; }", NULL}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_program_replaces_the_shell),
        cmocka_unit_test(anything_more_keeps_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
