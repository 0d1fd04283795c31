/* The smaller parsers of what a person or a model types. The first byte chooses one. */
#include "agent/files/pattern.h"
#include "agent/provision/package_list.h"
#include "controller/features/gateway/jsonc.h"
#include "controller/features/gateway/spec.h"
#include "lib/base/units.h"
#include "lib/json/filename.h"
#include "tests/fuzz/support/fuzz.h"

#include <fnmatch.h>

#define SEGMENTS_LEN_MAX 200

/* The same value with a comment or a comma wherever one may stand. */
static void decorate(struct buf *out, struct slice value)
{
    bool is_object = json_kind(value) == JSON_OBJECT;
    struct slice key, item;

    if (!is_object && json_kind(value) != JSON_ARRAY) {
        buf_append(out, value);
        return;
    }
    buf_puts(out, is_object ? "{ // \"\n" : "[/*/ ] */");
    while (json_next(&value, &key, &item)) {
        buf_append(out, key);
        buf_puts(out, is_object ? "/**/:" : "");
        decorate(out, item);
        buf_puts(out, ", /* , */ //\r");
    }
    buf_putc(out, is_object ? '}' : ']');
}

static void check_jsonc(struct slice input)
{
    AUTO_JSON cJSON *lenient = NULL, *strict = NULL, *decorated = NULL;
    AUTO_BUF struct buf text = {0};
    struct error err;

    if (jsonc_parse(input, &lenient, &err) == 0 && spec_check("name", lenient, &err) == 0) {
        AUTO_JSON cJSON *secrets = spec_secrets(lenient);
        AUTO_FREE char *endpoint = spec_endpoint(lenient);

        ensure(secrets && endpoint);
    }
    if (json_parse(input, &strict, &err) < 0)
        return;
    ensure(fuzz_same_tree(lenient, strict));
    decorate(&text, input);
    ensure(jsonc_parse(fuzz_copy(buf_slice(&text)), &decorated, &err) == 0);
    ensure(fuzz_same_tree(decorated, strict));
}

static void check_filename(struct slice name)
{
    AUTO_BUF struct buf spelled = {0}, again = {0};

    filename_escape(&spelled, name);
    ensure(fuzz_is_utf8(buf_slice(&spelled)));
    filename_unescape(&again, fuzz_copy(buf_slice(&spelled)));
    ensure(slice_equal(buf_slice(&again), name));
}

static bool is_relative_path(const char *text)
{
    return *text && *text != '/' && text[strlen(text) - 1] != '/' && !strstr(text, "//") &&
           strlen(text) < SEGMENTS_LEN_MAX;
}

/* Where a pattern has only what fnmatch knows, the two agree. */
static void check_glob(struct slice input)
{
    const char *pattern = fuzz_string(fuzz_take_field(&input)), *path = fuzz_string(input);

    if (!is_relative_path(pattern) || !is_relative_path(path) || strstr(pattern, "**") ||
        (strchr(pattern, '/') && strpbrk(pattern, "[\\")))
        return;
    const char *compared = strchr(pattern, '/') ? path : basename(path);
    ensure(pattern_match(slice_of(pattern), slice_of(path)) ==
           (fnmatch(pattern, compared, FNM_PATHNAME) == 0));
}

static void check_package_list(struct slice input)
{
    AUTO_JSON cJSON *before = NULL, *after = NULL, *odd = cJSON_CreateArray();
    AUTO_JSON cJSON *added = cJSON_CreateObject(), *removed = cJSON_CreateObject();
    AUTO_BUF struct buf edited = {0};
    struct error err;

    if (package_list_parse(input, &before, odd, &err) < 0)
        return;
    json_set_bool(added, "jq", true);
    json_set_bool(removed, "vim", true);
    ensure(package_list_edit(&edited, input, added, removed, &err) == 0);
    ensure(package_list_parse(fuzz_copy(buf_slice(&edited)), &after, NULL, &err) == 0);

    json_set_bool(before, "jq", true);
    AUTO_JSON cJSON *expected = package_list_without(before, removed);
    ensure(fuzz_same_tree(after, expected));
}

static void check_units(struct slice input)
{
    char shown[UNITS_TEXT_SIZE];
    int64_t value, again;
    struct error err;

    if (units_parse_duration(fuzz_string(input), &value, &err) == 0)
        ensure(value >= 0);
    if (units_parse_size(fuzz_string(input), &value, &err) < 0)
        return;
    ensure(value >= 0);
    if (units_parse_size(units_format_size(value, shown), &again, &err) == 0)
        ensure(llabs(again - value) <= value / 16);
}

void fuzz(struct slice input)
{
    switch (fuzz_take_byte(&input)) {
    case 'f':
        check_filename(input);
        break;
    case 'g':
        check_glob(input);
        break;
    case 'p':
        check_package_list(input);
        break;
    case 'u':
        check_units(input);
        break;
    default:
        check_jsonc(input);
    }
}
