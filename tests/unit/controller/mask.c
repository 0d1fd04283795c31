#include "controller/base/mask.h"
#include "tests/unit/check.h"

static void mask(struct buf *printed, struct slice json)
{
    AUTO_JSON cJSON *copy = mask_json(json);

    json_print(printed, copy);
}

TEST(secrets_are_masked_however_they_are_written)
{
    AUTO_BUF struct buf printed = {0};

    mask_add_secret("sesame-one");
    mask_add_secret("one-two-three");
    mask(&printed,
         BYTES("{\"command\":\"x \\u0073esame-one-two-three y\",\"n\":18446744073709551615,"
               "\"env\":{\"NPM_TOKEN\":\"t\",\"sesame-one\":[\"https://me:pw@host/a@b\"]}}"));
    assert_slice(buf_slice(&printed),
                 "{\"command\":\"x *** y\",\"n\":18446744073709551615,"
                 "\"env\":{\"NPM_TOKEN\":\"***\",\"***\":[\"https://***@host/a@b\"]}}");
}

TEST(a_cut_never_shows_part_of_a_secret)
{
    AUTO_BUF struct buf text = {0};

    mask_add_secret("QQQQQQQQ");
    for (int i = 0; i < 100; i++)
        buf_puts(&text, "QQQQQQQQ.");
    for (size_t max = 100; max < 120; max++) {
        AUTO_JSON cJSON *cut = mask_text(buf_slice(&text), max);

        assert_non_null(strstr(cut->valuestring, "***"));
        assert_null(strchr(cut->valuestring, 'Q'));
    }
}

TEST(rotating_tokens_do_not_push_out_the_first_secret)
{
    AUTO_BUF struct buf printed = {0};

    for (int i = 0; i < 5000; i++) {
        AUTO_FREE char *secret = xasprintf("secret-%04d", i);

        mask_add_secret(secret);
    }
    mask(&printed, BYTES("\"secret-0000 secret-4999\""));
    assert_slice(buf_slice(&printed), "\"*** ***\"");
}

TEST(padding_cannot_hide_the_command_or_swell_the_entry)
{
    AUTO_BUF struct buf json = {0}, printed = {0};

    buf_puts(&json, "{\"env\":{\"A\":0");
    for (int i = 0; i < 5000; i++)
        buf_printf(&json, ",\"V%d\":\"%200s\"", i, "");
    buf_puts(&json, "},\"command\":\"rm -rf x\"}");
    mask(&printed, buf_slice(&json));
    assert_in_range(printed.len, 0, 20 * KIB);
    assert_slice(json_member(buf_slice(&printed), "command"), "\"rm -rf x\"");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_are_masked_however_they_are_written),
        cmocka_unit_test(a_cut_never_shows_part_of_a_secret),
        cmocka_unit_test(rotating_tokens_do_not_push_out_the_first_secret),
        cmocka_unit_test(padding_cannot_hide_the_command_or_swell_the_entry),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
