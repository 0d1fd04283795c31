/* The strict check against SQLite's, and the look-ups in text against cJSON's tree. */
#include "lib/base/utf8.h"
#include "tests/fuzz/support/fuzz.h"

#include <math.h>
#include <sqlite3.h>

static bool sqlite_accepts(struct slice text)
{
    static sqlite3 *database;
    static sqlite3_stmt *query;

    if (!database) {
        ensure(sqlite3_open(":memory:", &database) == SQLITE_OK);
        ensure(sqlite3_prepare_v2(database, "SELECT json_valid(?)", -1, &query, NULL) == SQLITE_OK);
    }
    sqlite3_bind_text(query, 1, text.data, (int)text.len, SQLITE_STATIC);
    bool valid = sqlite3_step(query) == SQLITE_ROW && sqlite3_column_int(query, 0);
    sqlite3_reset(query);
    return valid && !memchr(text.data, '\0', text.len);
}

/* What the check asks for beyond the grammar and UTF-8. */
static bool is_our_own_rule(const char *complaint)
{
    return strstr(complaint, "appears twice") || strstr(complaint, "surrogate") ||
           strstr(complaint, "limit of");
}

static void look_into_anything(struct slice text, unsigned depth)
{
    AUTO_BUF struct buf unquoted = {0};
    struct slice key, value;

    json_unquote(&unquoted, text);
    json_member(text, "id");
    for (struct slice cursor = text; depth && json_next(&cursor, &key, &value);) {
        ensure(value.data > text.data && value.data + value.len <= text.data + text.len);
        look_into_anything(value, depth - 1);
    }
}

static void ensure_same_string(struct slice quoted, const cJSON *string)
{
    AUTO_BUF struct buf from_text = {0}, from_tree = {0};

    ensure(json_unquote(&from_text, quoted) == 0 && json_as_bytes(&from_tree, string) == 0);
    ensure(slice_equal(buf_slice(&from_text), buf_slice(&from_tree)));
    ensure(fuzz_is_utf8(buf_slice(&from_text)));
    ensure(!json_as_string(string) || json_string_is(quoted, json_as_string(string)));
}

static void ensure_same_value(struct slice text, const cJSON *tree);

static void ensure_same_members(struct slice text, const cJSON *tree)
{
    struct slice cursor = text, key, value;

    for (const cJSON *item = tree->child; item; item = item->next) {
        ensure(json_next(&cursor, &key, &value));
        ensure_same_value(value, item);
        if (!item->string)
            continue;
        AUTO_JSON cJSON *name = cJSON_CreateString(item->string);
        ensure_same_string(key, name);
        ensure(json_get(tree, item->string) == item);
        ensure(!json_as_string(name) || json_member(text, item->string).data == value.data);
    }
    ensure(!json_next(&cursor, &key, &value));
}

/* cJSON prints fifteen digits where they are close enough, and null for what is out of range. */
static bool is_same_number(struct slice text, double number)
{
    double written = strtod(fuzz_string(text), NULL);

    return written == number || fabs(written - number) <= fabs(number) * 1e-15 || isinf(written);
}

static void ensure_same_value(struct slice text, const cJSON *tree)
{
    switch (json_kind(text)) {
    case JSON_STRING:
        ensure_same_string(text, tree);
        break;
    case JSON_NUMBER:
        ensure(cJSON_IsNumber(tree) && is_same_number(text, tree->valuedouble));
        break;
    case JSON_BOOL:
        ensure(cJSON_IsBool(tree) && slice_is(text, cJSON_IsTrue(tree) ? "true" : "false"));
        break;
    case JSON_NULL:
        ensure(cJSON_IsNull(tree) || isinf(tree->valuedouble));
        break;
    default:
        ensure(json_kind(text) == JSON_ARRAY ? cJSON_IsArray(tree) : cJSON_IsObject(tree));
        ensure_same_members(text, tree);
    }
}

static void check_tree(struct slice text)
{
    AUTO_BUF struct buf printed = {0}, line = {0};
    AUTO_JSON cJSON *tree = NULL;
    struct error err;

    int r = json_parse(text, &tree, &err);
    ensure(r == 0 || r == -ERANGE);
    if (r < 0)
        return;
    ensure_same_value(slice_trim(text), tree);

    json_print(&printed, tree);
    ensure(json_check(fuzz_copy(buf_slice(&printed)), &err) == 0);
    ensure_same_value(buf_slice(&printed), tree);

    json_append_line(&line, text);
    ensure(!fuzz_has_any(buf_slice(&line), "\r\n"));
    ensure_same_value(slice_trim(buf_slice(&line)), tree);
}

static void any_bytes_can_be_quoted(struct slice bytes)
{
    AUTO_BUF struct buf quoted = {0}, again = {0};
    struct error err;

    json_quote(&quoted, bytes);
    ensure(json_check(fuzz_copy(buf_slice(&quoted)), &err) == 0);
    ensure(json_unquote(&again, buf_slice(&quoted)) == 0);
    ensure(slice_equal(buf_slice(&again), bytes) == fuzz_is_utf8(bytes));
    ensure(utf8_is_text(bytes) == (fuzz_is_utf8(bytes) && !memchr(bytes.data, '\0', bytes.len)));
}

void fuzz(struct slice input)
{
    bool valid = fuzz_is_utf8(input) && sqlite_accepts(input);
    struct error err;

    if (json_check(input, &err) == 0) {
        ensure(valid);
        check_tree(input);
    } else {
        ensure(!valid || is_our_own_rule(err.message));
        look_into_anything(input, 3);
    }
    any_bytes_can_be_quoted(input);
}
