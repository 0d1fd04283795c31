/*
 * JSON as a tree: cJSON behind the strict check. Nothing else calls cJSON's parser, printer or
 * case-blind getter; its constructors and cJSON_ArrayForEach are used directly. Allocation aborts
 * on failure, like xmalloc, so those need no checks.
 *
 * Every getter accepts NULL and a value of the wrong type, so look-ups can be chained.
 */
#pragma once

#include "lib/json/json_text.h"

#include <cjson/cJSON.h>

DEFINE_AUTO(cJSON *, cJSON_Delete)
#define AUTO_JSON AUTO(cJSON_Delete)

int json_parse(struct slice text, cJSON **tree, struct error *err);
int json_load(const char *path, size_t bytes_max, cJSON **tree, struct error *err);

/* Appends compact JSON, which is valid UTF-8 whatever bytes the strings hold. */
int json_print(struct buf *out, const cJSON *tree);

cJSON *json_get(const cJSON *object, const char *key);

/* NULL unless the value is a string without a NUL. */
const char *json_as_string(const cJSON *value);
const char *json_get_string(const cJSON *object, const char *key);

/* Appends a string's bytes, NULs included. -EINVAL if it is not a string. */
int json_as_bytes(struct buf *out, const cJSON *value);

bool json_array_has(const cJSON *array, const char *text);

/* Whether it is a whole number that a double holds exactly. */
bool json_is_int(const cJSON *value);
int64_t json_get_int(const cJSON *object, const char *key, int64_t fallback);
double json_get_number(const cJSON *object, const char *key, double fallback);
bool json_get_bool(const cJSON *object, const char *key, bool fallback);

/* New values. A string gets U+FFFD for each NUL and each byte that is not UTF-8. */
cJSON *json_text(struct slice bytes);
cJSON *json_string(const char *text); /* NULL gives null */
cJSON *json_format(const char *format, ...) PRINTF(1);
cJSON *json_strings(const char *const *list); /* an array; the list ends with NULL, or is NULL */
cJSON *json_int(int64_t value);
#define json_bool(value) cJSON_CreateBool((bool)(value))

/* Checked JSON text, which is printed as it is. Getters do not see into it. */
cJSON *json_raw(struct slice text);

/* Replaces or adds a member, and takes `value`. */
void json_set(cJSON *object, const char *key, cJSON *value);
#define json_set_text(object, key, bytes) json_set(object, key, json_text(bytes))
#define json_set_string(object, key, text) json_set(object, key, json_string(text))
#define json_set_format(object, key, ...) json_set(object, key, json_format(__VA_ARGS__))
#define json_set_int(object, key, value) json_set(object, key, json_int(value))
#define json_set_bool(object, key, value) json_set(object, key, json_bool(value))
#define json_set_raw(object, key, text) json_set(object, key, json_raw(text))

/*
 * Several members at once, as in JSON_OF({"port", json_int(80)}, {"host", json_string(host)}).
 * A member whose value is NULL is left out. Both give the object.
 */
#define JSON_SET(object, ...) json_set_fields(object, (const struct json_field[]){__VA_ARGS__, {0}})
#define JSON_OF(...) JSON_SET(cJSON_CreateObject(), __VA_ARGS__)
struct json_field {
    const char *key;
    cJSON *value;
};
cJSON *json_set_fields(cJSON *object, const struct json_field *fields);

/* Appends a new object to `array` and returns it. */
cJSON *json_append_object(cJSON *array);
void json_append_string(cJSON *array, const char *text);
