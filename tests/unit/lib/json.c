#include "lib/json/json.h"
#include "tests/unit/check.h"

TEST(what_cjson_would_let_through_is_refused)
{
    static const struct {
        const char *text, *reason;
    } cases[] = {
        {"", "ends too early"},
        {"{\"a\":1} x", "more text follows"},
        {"{\"a\":1,\"b\":{\"a\":2},\"\\u0061\":3}", "\"a\" appears twice"},
        {"\"\xff\"", "not UTF-8"},
        {"\"\xc0\x80\"", "not UTF-8"},
        {"\"a\nb\"", "control character"},
        {"\"C:\\Users\"", "unknown escape"},
        {"\"\\u12g4\"", "four hex digits"},
        {"[\"\\ud83d\"]", "surrogate"},
        {"[\"\\ude00\\ud83d\"]", "surrogate"},
        {"[01]", "comma"},
        {"[1.]", "digit"},
        {"[1,]", "expected a value"},
        {"[NaN]", "expected a value"},
        {"{'a':1}", "double quotes"},
        {"[1111111111111111111111111111111111111111111111111111111111111111111111]", "digits"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_JSON cJSON *tree = NULL;
        struct error err = {""};

        /* Newer cJSON reads a number of any length. */
        if (json_parse(slice_of(cases[i].text), &tree, &err) == 0)
            assert_true(cJSON_GetArrayItem(tree, 0)->valuedouble > 1e69);
        else
            assert_says(err, cases[i].reason);
    }
}

TEST(nesting_stops_at_the_limit)
{
    char text[2 * JSON_DEPTH_MAX + 2];
    struct error err;

    memset(text, '[', JSON_DEPTH_MAX + 1);
    memset(text + JSON_DEPTH_MAX + 1, ']', JSON_DEPTH_MAX + 1);
    assert_int_equal(json_check(SLICE(text + 1, sizeof(text) - 2), &err), 0);
    assert_int_equal(json_check(SLICE(text, sizeof(text)), &err), -E2BIG);
}

TEST(values_keep_their_own_bytes)
{
    struct slice text = BYTES(" { \"ID\":0, \"s\" : \"}\\\\\\\"\\\\\" , \"o\":{\"id\":[1,{}]},"
                              "\"\\u0069d\":18446744073709551615 } ");

    assert_slice(json_member(text, "id"), "18446744073709551615");
    assert_slice(json_member(text, "s"), "\"}\\\\\\\"\\\\\"");
    assert_slice(json_member(json_member(text, "o"), "id"), "[1,{}]");
    assert_int_equal(json_kind(json_member(json_member(text, "none"), "id")), JSON_ABSENT);
}

TEST(look_ups_are_safe_on_any_prefix)
{
    struct slice whole =
        BYTES("{\"a\":[\"x\\\"\\ud83d\\ude00\",{\"b\":null}],\"id\":\"\\u00e9\\\\\"}");

    for (size_t len = 0; len < whole.len; len++) {
        AUTO_FREE char *exact = memcpy(xmalloc(len), whole.data, len);
        AUTO_BUF struct buf out = {0};
        struct error err;

        assert_int_equal(json_check(SLICE(exact, len), &err), -EINVAL);
        json_unquote(&out, json_member(SLICE(exact, len), "id"));
        assert_in_range(out.len, 0, 4);
    }
}

TEST(a_nul_survives_a_tree_and_is_never_a_c_string)
{
    AUTO_BUF struct buf bytes = {0}, printed = {0};
    AUTO_JSON cJSON *tree = NULL;
    struct error err;

    assert_int_equal(json_parse(BYTES("{\"a\":\"l\\u0000r\",\"b\":\"\\\\u0000\"}"), &tree, &err),
                     0);
    assert_null(json_get_string(tree, "a"));
    assert_string_equal(json_get_string(tree, "b"), "\\u0000");
    assert_null(json_get(tree, "B"));
    json_as_bytes(&bytes, json_get(tree, "a"));
    assert_slice(buf_slice(&bytes), "l\0r");
    json_print(&printed, tree);
    assert_slice(buf_slice(&printed), "{\"a\":\"l\\u0000r\",\"b\":\"\\\\u0000\"}");
}

TEST(printing_is_exact_and_always_utf8)
{
    AUTO_JSON cJSON *tree = cJSON_CreateObject();
    AUTO_BUF struct buf printed = {0};

    json_set_int(tree, "n", 5000000000000001);
    json_set_text(tree, "t", BYTES("\xc0\x80\0"));
    cJSON_AddStringToObject(tree, "u", "\xff");
    json_set_raw(tree, "r", BYTES("[1,\r\n2]"));
    json_print(&printed, tree);
    assert_slice(buf_slice(&printed),
                 "{\"n\":5000000000000001,\"t\":\"���\",\"u\":\"�\",\"r\":[1,  2]}");
}

TEST(quoting_round_trips_every_ascii_byte_at_every_offset)
{
    for (int byte = 0; byte < 128; byte++) {
        for (size_t at = 0; at < 16; at++) {
            AUTO_BUF struct buf quoted = {0}, plain = {0};
            char text[] = "0123456789abcdef😀";
            struct error err;

            text[at] = (char)byte;
            json_quote(&quoted, BYTES(text));
            assert_int_equal(json_check(buf_slice(&quoted), &err), 0);
            json_unquote(&plain, buf_slice(&quoted));
            assert_true(slice_equal(buf_slice(&plain), BYTES(text)));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_cjson_would_let_through_is_refused),
        cmocka_unit_test(nesting_stops_at_the_limit),
        cmocka_unit_test(values_keep_their_own_bytes),
        cmocka_unit_test(look_ups_are_safe_on_any_prefix),
        cmocka_unit_test(a_nul_survives_a_tree_and_is_never_a_c_string),
        cmocka_unit_test(printing_is_exact_and_always_utf8),
        cmocka_unit_test(quoting_round_trips_every_ascii_byte_at_every_offset),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
