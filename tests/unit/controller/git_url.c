#include "controller/features/git/url.h"

#include "tests/unit/check.h"

TEST(addresses_have_one_reading)
{
    static const char *const cases[][3] = {
        {"https://github.com/o/r", "https://github.com/o/r", "o/r"},
        {" https://GitHub.com:443/o/r.git/\n", "https://github.com/o/r.git", "o/r"},
        {"github.com/o/r", "https://github.com/o/r", "o/r"},
        {"git@github.com:o/r.git", "https://github.com/o/r.git", "o/r"},
        {"ssh://git@git.example:2222/a/b/c", "https://git.example/a/b/c", "a/b/c"},
        {"https://git.example:8443/My%20App/r", "https://git.example:8443/My%20App/r",
         "My%20App/r"},
        {"http://127.0.0.1:9/r", "http://127.0.0.1:9/r", "r"},
    };
    struct git_url url;
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(git_url_parse(cases[i][0], &url, &err), 0);
        assert_string_equal(url.text, cases[i][1]);
        assert_string_equal(url.repository, cases[i][2]);
    }
}

TEST(other_addresses_are_refused)
{
    static const char *const cases[] = {
        "",
        "/srv/r.git",
        "file:///srv/r.git",
        "ext::sh -c id",
        "https://github.com",
        "https://github.com:0/o/r",
        "https://me:hunter2@github.com/o/r",
        "https://me:hun/ter2@github.com/o/r",
        "https://github.com\\@other.example/r",
        "https://github.com/o/../p/r",
        "https://github.com/o/%2e%2e/p/r",
        "https://github.com/o//r",
        "https://github.com/o/r/.git",
        "https://github.com/o/r.git.git",
        "https://github.com/o/r?x",
        "https://github.com/o/r\nx",
        "http://github.com/o/r",
        "http://127.0.0.1.example/o/r",
        "https://2130706433/o/r",
        "https://0x7f.1/o/r",
        "https://0177.0.0.1/o/r",
    };
    struct git_url url;
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(git_url_parse(cases[i], &url, &err), -EINVAL);
        assert_null(strstr(err.message, "ter2"));
    }
}

TEST(submodules_are_relative_to_their_parent)
{
    struct git_url parent, url;
    struct error err;

    assert_int_equal(git_url_parse("https://github.com/o/r.git", &parent, &err), 0);
    assert_int_equal(git_url_resolve(&parent, "../lib", &url, &err), 0);
    assert_string_equal(url.text, "https://github.com/o/lib");
    assert_int_equal(git_url_resolve(&parent, "./../../p/lib", &url, &err), 0);
    assert_string_equal(url.text, "https://github.com/p/lib");
    assert_int_equal(git_url_resolve(&parent, "../../../other.example/r", &url, &err), -EINVAL);
    assert_int_equal(git_url_resolve(&parent, "git@github.com:o/r", &url, &err), 0);
    assert_true(git_url_same(&parent, &url));
}

TEST(branches_are_only_names)
{
    static const char *const good[] = {"main", "fix/é", "a+b", "v1.2", "a@b", "$(id)"};
    static const char *const bad[] = {"",     "-f",    "+main", ":main",    "a:b",          "a b",
                                      "a..b", "a//b",  "a/",    "/a",       "a/.b",         "a*",
                                      "HEAD", "a@{1}", "a\nb",  "a.lock/b", "refs/tags/v1", "\xff"};
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(good); i++)
        assert_int_equal(git_check_branch(good[i], &err), 0);
    for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
        assert_int_equal(git_check_branch(bad[i], &err), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_have_one_reading),
        cmocka_unit_test(other_addresses_are_refused),
        cmocka_unit_test(submodules_are_relative_to_their_parent),
        cmocka_unit_test(branches_are_only_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
