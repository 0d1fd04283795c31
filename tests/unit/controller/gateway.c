#include "controller/base/address.h"
#include "controller/base/url.h"
#include "controller/features/gateway/credential.h"
#include "controller/features/gateway/jsonc.h"
#include "controller/features/gateway/process/oauth.h"
#include "controller/features/gateway/repair.h"
#include "tests/unit/check.h"

/* These are only classified. Nothing is sent to any of them. */
TEST(addresses_are_told_apart_at_the_edges_of_each_range)
{
    static const char *const cases[][2] = {
        {"8.8.8.8", "public"},
        {"126.255.255.255", "public"},
        {"127.9.9.9", "loopback"},
        {"0.0.0.0", "loopback"},
        {"10.255.255.255", "private"},
        {"11.0.0.0", "public"},
        {"172.15.255.255", "public"},
        {"172.16.0.0", "private"},
        {"172.31.255.255", "private"},
        {"172.32.0.0", "public"},
        {"192.168.1.1", "private"},
        {"100.63.255.255", "public"},
        {"100.64.0.0", "private"},
        {"100.128.0.0", "public"},
        {"169.254.0.1", "link-local"},
        {"169.254.169.254", "metadata"},
        {"100.100.100.200", "metadata"},
        {"224.0.0.1", "reserved"},
        {"255.255.255.255", "reserved"},
        {"::1", "loopback"},
        {"::", "loopback"},
        {"2606:4700::1", "public"},
        {"fd12::1", "private"},
        {"fe80::1", "link-local"},
        {"fd00:ec2::254", "metadata"},
        {"ff02::1", "reserved"},
        {"::10.0.0.1", "reserved"},
        {"::ffff:10.0.0.1", "private"},
        {"::ffff:8.8.8.8", "public"},
        {"64:ff9b::169.254.169.254", "metadata"},
        {"2002:7f00:1::", "loopback"},
        {"2001::1", "reserved"},
        {"not an address", "reserved"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        if (!streq(address_kind_of_text(cases[i][0]) ?: "public", cases[i][1]))
            fail_msg("%s is not found to be %s", cases[i][0], cases[i][1]);
}

TEST(a_url_has_one_origin_however_it_is_written)
{
    AUTO_URL struct url url = {0};
    struct error err;

    assert_int_equal(url_parse("HTTPS://Example.COM:443/a/../mcp/?x=1", &url, &err), 0);
    assert_string_equal(url.origin, "https://example.com");
    assert_string_equal(url.path, "/mcp");
    assert_int_equal(url_parse("file:///etc/passwd", &url, &err), -EINVAL);
    assert_int_equal(url_parse("https://me:pw@example.com/", &url, &err), -EINVAL);
    assert_null(url_fields("state=a&state=b"));
    assert_null(url_fields("code=a%00b"));
}

TEST(names_that_look_alike_stay_apart)
{
    static const char *const pairs[][4] = {
        {NULL, "a.b", NULL, "a:b"}, {NULL, "a.b", NULL, "a_b"}, {"a", "b__c", "a__b", "c"},
        {"a", "_c", "a_", "c"},     {"a.b", "c", "a_b", "c"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
        AUTO_FREE char *first = repair_name(pairs[i][0], pairs[i][1]);
        AUTO_FREE char *second = repair_name(pairs[i][2], pairs[i][3]);

        assert_string_not_equal(first, second);
    }
}

TEST(a_schema_is_mended_only_where_it_is_a_schema)
{
    static const char *const cases[][2] = {
        {"", "{\"type\":\"object\"}"},
        {"{\"type\":\"object\",\"default\":{\"type\":\"array\"},\"maximum\":9007199254740993}",
         "{\"type\":\"object\",\"default\":{\"type\":\"array\"},\"maximum\":9007199254740993}"},
        {"{\"anyOf\":[],\"properties\":{\"a\":{\"oneOf\":[{\"type\":[\"array\",\"null\"]}]}}}",
         "{\"type\":\"object\",\"properties\":{\"a\":{\"oneOf\":[{\"type\":[\"array\",\"null\"],"
         "\"items\":{}}]}}}"},
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_BUF struct buf mended = {0};

        assert_int_equal(repair_schema(&mended, slice_of(cases[i][0]), &err), 0);
        assert_string_equal(buf_string(&mended), cases[i][1]);
    }
}

TEST(a_challenge_is_read_by_its_grammar)
{
    const char *challenge =
        "Basic realm=\"scope=no, \\\"x\\\"\", Bearer error=bad,Scope = \"a b\", x=\"";
    AUTO_FREE char *scope = oauth_challenge_parameter(challenge, "scope");
    AUTO_FREE char *error = oauth_challenge_parameter(challenge, "error");

    assert_string_equal(scope, "a b");
    assert_string_equal(error, "bad");
    assert_null(oauth_challenge_parameter(challenge, "x"));
    assert_null(oauth_challenge_parameter(NULL, "scope"));
}

TEST(comments_and_commas_go_but_strings_stay)
{
    AUTO_JSON cJSON *tree = NULL;
    struct error err;

    assert_int_equal(jsonc_parse(slice_of("{/**/\"a\":\"\\\"/*,}*/\", // x\n}//"), &tree, &err), 0);
    assert_string_equal(json_get_string(tree, "a"), "\"/*,}*/");
    assert_true(jsonc_parse(slice_of("{} /* never closed"), &tree, &err) < 0);
    assert_true(jsonc_parse(slice_of("[\"\\"), &tree, &err) < 0);
}

TEST(credentials_are_told_from_settings)
{
    static const char *const credentials[][2] = {
        {"DB_PASS", "x"},
        {"accessKey", "x"},
        {"PASSWORD_PROD", "x"},
        {"SECRET_KEY", "/in+base64"},
        {"DSN", "https://0f1e2d3c4b5a69788796@h/1"},
        {"DB", "mysql://u:p@h"},
        {"DB", "u:p@tcp(h:3306)/db"},
        {"HEADERS", "{\"Authorization\": \"Bearer x\"}"},
        {"X", "sk-abcdefghijklmnopqrst"},
    };
    static const char *const settings[][2] = {
        {"NODE_ENV", "production"},
        {"MAX_TOKENS", "4096"},
        {"AUTH_MODE", "browser"},
        {"USE_AUTH", "true"},
        {"SSH_KEY", "/dev/null"},
        {"PROXY_BYPASS", "localhost"},
        {"MODEL", "org/Llama-3-70B-Instruct"},
        {"API", "https://h:8080/@me"},
        {"PACKAGE", "npm:server@1.2"},
        {"DB", "jdbc:oracle:thin:@h:1521/db"},
        {"PROJECT_ID", "123e4567-e89b-12d3-a456-426614174000"},
        {"IMAGE", "h/i@sha256:0f1e2d3c4b5a69788796"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(credentials); i++)
        if (!credential_is_likely(slice_of(credentials[i][0]), slice_of(credentials[i][1])))
            fail_msg("%s is not taken for a credential", credentials[i][0]);
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        if (credential_is_likely(slice_of(settings[i][0]), slice_of(settings[i][1])))
            fail_msg("%s is taken for a credential", settings[i][0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_are_told_apart_at_the_edges_of_each_range),
        cmocka_unit_test(a_url_has_one_origin_however_it_is_written),
        cmocka_unit_test(names_that_look_alike_stay_apart),
        cmocka_unit_test(a_schema_is_mended_only_where_it_is_a_schema),
        cmocka_unit_test(a_challenge_is_read_by_its_grammar),
        cmocka_unit_test(credentials_are_told_from_settings),
        cmocka_unit_test(comments_and_commas_go_but_strings_stay),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
