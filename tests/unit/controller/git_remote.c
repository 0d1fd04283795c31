#include "controller/base/settings.h"
#include "controller/features/git/git.h"
#include "controller/features/git/remote.h"
#include "controller/features/git/routes.h"
#include "controller/features/git/rules.h"
#include "controller/features/git/token.h"
#include "tests/unit/check.h"

enum outcome {
    REFUSED,
    ANONYMOUS,
    WITH_TOKEN,
};

static enum outcome outcome_for(const char *address)
{
    AUTO_REMOTE struct git_remote remote = {0};
    struct git_url url;
    struct error err;

    assert_int_equal(git_url_parse(address, &url, &err), 0);
    if (git_remote_open(&url, &remote, &err) < 0)
        return REFUSED;
    return remote.token ? WITH_TOKEN : ANONYMOUS;
}

TEST(the_token_goes_only_to_its_host)
{
    static const struct {
        char *hosts, *token_host, *token, *address;
        enum outcome outcome;
    } cases[] = {
        {"github.com", NULL, "ghp_1", "github.com/o/r", WITH_TOKEN},
        {"github.com", NULL, "ghp_1", "github.com:8443/o/r", REFUSED},
        {"github.com", NULL, "ghp_1", "github.com.other.example/o/r", REFUSED},
        {"github.com:443", NULL, "ghp_1", "github.com/o/r", WITH_TOKEN},
        {"git.example, github.com", NULL, "1", "git.example/o/r", ANONYMOUS},
        {"*", NULL, "1", "git.example/o/r", ANONYMOUS},
        {"*.example", NULL, "1", "git.example/o/r", ANONYMOUS},
        {"git.example,other.example", NULL, "1", "git.example/o/r", WITH_TOKEN},
        {"git.example,other.example", NULL, "1", "other.example/o/r", ANONYMOUS},
        {"git.example", NULL, "ghp_1", "git.example/o/r", ANONYMOUS},
        {"git.example,github.com", "git.example", "ghp_1", "git.example/o/r", WITH_TOKEN},
        {"git.example,github.com", "git.example", "ghp_1", "github.com/o/r", ANONYMOUS},
        {"github.com,gitlab.com", NULL, "glpat-1", "github.com/o/r", ANONYMOUS},
        {"github.com,gitlab.com", NULL, "glpat-1", "gitlab.com/o/r", WITH_TOKEN},
        {"github.com,gitlab.com,git.example", NULL, "glpat-1", "gitlab.com/o/r", ANONYMOUS},
        {"github.com", NULL, "ATCTT1", "github.com/o/r", ANONYMOUS},
        {"*", NULL, "glpat-1", "github.com/o/r", ANONYMOUS},
        {"git.example:*", "git.example:8443", "1", "git.example:9443/o/r", ANONYMOUS},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        settings.env_file = "";
        git_settings =
            (struct git_settings){.hosts = cases[i].hosts, .token_host = cases[i].token_host};
        setenv("GITHUB_TOKEN", cases[i].token, true);
        if (outcome_for(cases[i].address) != cases[i].outcome)
            fail_msg("case %zu", i);
    }
}

TEST(a_token_with_no_prefix_is_presented_as_its_address_suggests)
{
    static const char *const cases[][2] = {
        {"bitbucket.org/o/r", "Basic eC10b2tlbi1hdXRoOjE="}, /* x-token-auth:1 */
        {"gitlab.com/o/r", "Basic b2F1dGgyOjE="},            /* oauth2:1 */
        {"gitlab.example/group/sub/r", "Basic b2F1dGgyOjE="},
        {"git.example/scm/project/r", "Bearer 1"},
        {"git.example/o/r", "Basic eC1hY2Nlc3MtdG9rZW46MQ=="}, /* x-access-token:1 */
    };
    struct git_url url;
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(git_url_parse(cases[i][0], &url, &err), 0);
        AUTO_FREE char *authorization = git_token_authorization("1", NULL, &url);
        assert_string_equal(authorization, cases[i][1]);
    }
}

TEST(patterns_include_and_exclude)
{
    static const struct {
        char *repos, *branches, *branch;
        int result;
    } cases[] = {
        {"*", "*", "main", 0},
        {"other/*, ACME/*", "berth/*", "berth/a/b", 0},
        {"github.com/acme/shop", "!main", "next", 0},
        {"acme/sho", "*", "main", -EPERM},
        {"!acme/shop, acme/*", "*", "main", -EPERM},
        {"*", "berth/*", "main", -EPERM},
        {"*", "*, !main", "MAIN", -EPERM},
    };
    struct git_url url;
    struct error err;

    assert_int_equal(git_url_parse("https://github.com/acme/shop.git", &url, &err), 0);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        git_settings.repos = cases[i].repos;
        git_settings.branches = cases[i].branches;
        AUTO_FREE char *ref = xasprintf(HEADS "%s", cases[i].branch);
        assert_int_equal(rules_check_push_to(&url, &err) ?: rules_check_ref(ref, &err),
                         cases[i].result);
    }
}

TEST(each_host_has_its_own_token)
{
    static const char *const cases[][2] = {
        {"github.com/o/r", "Basic eC1hY2Nlc3MtdG9rZW46Z2hwXzE="}, /* x-access-token:ghp_1 */
        {"a.example/o/r", "Basic eC1hY2Nlc3MtdG9rZW46YT0="},      /* x-access-token:a= */
        {"b.example:8443/o/r", "Basic bWU6Yg=="},                 /* me:b */
        {"b.example/o/r", NULL},
        {"a.example.other.example/o/r", NULL},
        {"a.example/secret/r", NULL},
    };
    struct git_url url;
    struct error err;

    settings.env_file = "";
    git_settings = (struct git_settings){.hosts = "*", .repos = "o/*"};
    setenv("GITHUB_TOKEN", "ghp_1", true);
    setenv("BERTH_GIT_TOKENS", "A.example=a=, b.example:8443=me:b", true);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_REMOTE struct git_remote remote = {0};

        assert_int_equal(
            git_url_parse(cases[i][0], &url, &err) ?: git_remote_open(&url, &remote, &err), 0);
        if (!streq(remote.authorization, cases[i][1]))
            fail_msg("%s got %s", cases[i][0], remote.authorization ?: "none");
    }
    unsetenv("BERTH_GIT_TOKENS");
    assert_int_equal(git_logins_check("*.example=hush", &err), -EINVAL);
    assert_int_equal(git_logins_check("hush", &err), -EINVAL);
    assert_null(strstr(err.message, "hush"));
}

TEST(only_a_pattern_of_its_kind_lets_a_ref_be_forced)
{
    static const struct {
        char *force, *ref;
        int result;
    } cases[] = {
        {NULL, HEADS "main", -EPERM},
        {"!main", HEADS "next", -EPERM},
        {"*,!main", HEADS "next", 0},
        {"*,!refs/heads/main", HEADS "main", -EPERM},
        {"*", TAGS "v1", -EPERM},
        {"refs/tags/*", HEADS "v1", -EPERM},
        {"refs/tags/nightly*", TAGS "nightly-2", 0},
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        git_settings.force = cases[i].force;
        if (rules_check_force(cases[i].ref, &err) != cases[i].result)
            fail_msg("case %zu", i);
    }
}

TEST(a_workstation_may_ask_only_for_what_the_owner_has_spelt_out)
{
    static const struct {
        char *hosts, *repos;
        bool is_listed;
    } cases[] = {
        {"git.example", NULL, false},     {"git.example", "*", true},
        {"git.example:443", "o/*", true}, {"*", "*", false},
        {"*.example", "o/r", false},      {"git.example", "!o/r", false},
    };
    struct git_url url;
    struct error err;

    assert_int_equal(git_url_parse("git.example/o/r", &url, &err), 0);
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        git_settings = (struct git_settings){.hosts = cases[i].hosts, .repos = cases[i].repos};
        if (rules_list_repository(&url) != cases[i].is_listed)
            fail_msg("case %zu", i);
    }
}

TEST(pushing_needs_its_setting_and_the_tools_of_git)
{
    struct error err;

    git_settings = (struct git_settings){.enable_push = true};
    settings.tools = "exec,git";
    assert_int_equal(rules_check_pushing(&err), 0);
    settings.tools = "exec";
    assert_int_equal(rules_check_pushing(&err), -EPERM);
    assert_non_null(strstr(err.message, "BERTH_TOOLS"));
}

TEST(routes_cover_the_patterns_and_little_else)
{
    git_settings = (struct git_settings){.hosts = "git.example, *.other.example",
                                         .repos = "Acme/*, git.example/me/app, !acme/payroll"};
    AUTO_JSON cJSON *routes = routes_describe();
    const cJSON *starts = json_get(routes, "starts");

    assert_true(json_array_has(starts, "https://git.example/Acme/"));
    assert_true(json_array_has(starts, "git@git.example:acme/"));
    assert_true(json_array_has(starts, "ssh://git@git.example/me/ap"));
    assert_int_equal(cJSON_GetArraySize(starts), 9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_token_goes_only_to_its_host),
        cmocka_unit_test(a_token_with_no_prefix_is_presented_as_its_address_suggests),
        cmocka_unit_test(patterns_include_and_exclude),
        cmocka_unit_test(each_host_has_its_own_token),
        cmocka_unit_test(only_a_pattern_of_its_kind_lets_a_ref_be_forced),
        cmocka_unit_test(a_workstation_may_ask_only_for_what_the_owner_has_spelt_out),
        cmocka_unit_test(pushing_needs_its_setting_and_the_tools_of_git),
        cmocka_unit_test(routes_cover_the_patterns_and_little_else),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
