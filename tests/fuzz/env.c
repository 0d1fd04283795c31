/* Env files. The input is one, and also a value to put in one. */
#include "controller/base/env_file.h"
#include "controller/base/settings_value.h"
#include "lib/base/utf8.h"
#include "tests/fuzz/support/fuzz.h"

/* NULL if it is refused. */
static cJSON *parse(struct slice text)
{
    cJSON *values = NULL;
    struct error err = {""};

    int r = env_file_parse(text, &values, &err);
    ensure(r == 0 ? values != NULL : !values && *err.message);
    return values;
}

static void ensure_reads_as(struct slice text, const cJSON *expected)
{
    AUTO_JSON cJSON *values = parse(text);

    ensure(fuzz_same_tree(values, expected));
}

static void put_unit(struct buf *out, uint32_t unit, bool big_endian)
{
    buf_putc(out, (char)(big_endian ? unit >> 8 : unit));
    buf_putc(out, (char)(big_endian ? unit : unit >> 8));
}

static struct slice as_utf16(struct slice text, bool big_endian)
{
    AUTO_BUF struct buf out = {0};

    put_unit(&out, 0xfeff, big_endian);
    for (uint32_t c; text.len;) {
        text = slice_skip(text, utf8_decode(text, &c));
        if (c > 0xffff)
            put_unit(&out, 0xd800 | (c - 0x10000) >> 10, big_endian);
        put_unit(&out, c > 0xffff ? 0xdc00 | (c & 0x3ff) : c, big_endian);
    }
    return fuzz_copy(buf_slice(&out));
}

static void every_way_of_saving_reads_alike(struct slice text, const cJSON *values)
{
    AUTO_BUF struct buf marked = {0};

    buf_puts(&marked, UTF8_BOM);
    buf_append(&marked, text);
    ensure_reads_as(fuzz_copy(buf_slice(&marked)), values);
    ensure_reads_as(fuzz_replace(text, "\n", "\r\n"), values);
    ensure_reads_as(fuzz_replace(text, "\n", "\r"), values);
    ensure_reads_as(as_utf16(text, text.len % 2), values);
}

static void any_value_can_be_quoted(struct slice value)
{
    struct slice escaped = fuzz_replace(fuzz_replace(value, "\\", "\\\\"), "\"", "\\\"");
    AUTO_JSON cJSON *expected = cJSON_CreateObject();
    AUTO_BUF struct buf file = {0};

    json_set_text(expected, "A", value);
    json_set_string(expected, "B", "next");
    buf_printf(&file, "A=\"%s\"\nB=next", fuzz_string(escaped));
    ensure_reads_as(fuzz_copy(buf_slice(&file)), expected);
}

/* A controller is handed its settings in their normal form, and must read them as the same. */
static void normal_forms_are_stable(struct slice text)
{
    AUTO_JSON cJSON *values = cJSON_CreateObject();
    static char path[] = "/data/berth.env";
    struct error err;

    settings.env_file = path;
    settings_file_parse(text, values, &err);
    FOR_EACH_SETTING(setting) {
        const char *normal = json_get_string(values, setting->name);
        AUTO_FREE char *again = NULL;

        ensure(!normal || setting_normalize(setting, normal, NULL, &again, &err) == 0);
        ensure(streq(again, normal));
    }
}

void fuzz(struct slice input)
{
    AUTO_JSON cJSON *values = parse(input);
    const cJSON *value;

    cJSON_ArrayForEach(value, values) {
        ensure(*value->string && !strpbrk(value->string, "= \t\r\n"));
        ensure(json_as_string(value) && fuzz_is_utf8(slice_of(value->valuestring)));
    }
    normal_forms_are_stable(input);
    if (!utf8_is_text(input) || fuzz_has_any(input, "\r") || slice_starts_with(input, UTF8_BOM))
        return;
    every_way_of_saving_reads_alike(input, values);
    any_value_can_be_quoted(input);
}
