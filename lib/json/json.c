#include "lib/json/json.h"

#include "lib/base/fs.h"
#include "lib/base/utf8.h"

/*
 * cJSON's strings end at a NUL, so in a tree \u0000 is held as its overlong form. The check lets
 * no overlong form in, and a tree's getters and printer let none out.
 */
#define HELD_NUL "\xc0\x80"
#define ESCAPED_NUL "\\u0000"

#define SCALAR_TEXT_MAX 64
#define EXACT_INT_MAX 9007199254740991.0

__attribute__((constructor)) static void use_aborting_allocator(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){xmalloc, free});
}

static int hold_nuls(struct buf *out, struct slice text)
{
    while (text.len) {
        const char *escape = memchr(text.data, '\\', text.len);
        size_t len = escape == text.data ? 2 : escape ? (size_t)(escape - text.data) : text.len;

        if (slice_eat(&text, ESCAPED_NUL)) {
            buf_puts(out, HELD_NUL);
            continue;
        }
        buf_append(out, slice_head(text, len));
        text = slice_skip(text, len);
    }
    return out->overflowed ? -ENOBUFS : 0;
}

int json_parse(struct slice text, cJSON **tree, struct error *err)
{
    AUTO_BUF struct buf held = {0};

    int r = json_check(text, err);
    if (r < 0)
        return r;
    if (memmem(text.data, text.len, ESCAPED_NUL, strlen(ESCAPED_NUL))) {
        if (hold_nuls(&held, text) < 0)
            return buf_check(&held, "the JSON", err);
        text = buf_slice(&held);
    }

    /* Valid JSON fails here only by a number too long for cJSON, which stops part-way through it.
     */
    const char *end = NULL;
    AUTO_JSON cJSON *parsed = cJSON_ParseWithLengthOpts(text.data, text.len, &end, false);
    if (!parsed || slice_trim(slice_skip(text, (size_t)(end - text.data))).len)
        return error_set(err, ERANGE, "the JSON holds a number with too many digits");
    *tree = TAKE_PTR(parsed);
    return 0;
}

int json_load(const char *path, size_t bytes_max, cJSON **tree, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(bytes_max);

    return fs_read(path, &text, err) ?: json_parse(buf_slice(&text), tree, err);
}

static void print_string(struct buf *out, const char *text)
{
    buf_putc(out, '"');
    for (const char *nul; (nul = strstr(text, HELD_NUL)); text = nul + strlen(HELD_NUL)) {
        json_escape(out, SLICE(text, (size_t)(nul - text)));
        buf_puts(out, ESCAPED_NUL);
    }
    json_escape(out, slice_of(text));
    buf_putc(out, '"');
}

static int print_container(struct buf *out, const cJSON *container, bool object)
{
    const cJSON *item;

    buf_putc(out, object ? '{' : '[');
    cJSON_ArrayForEach(item, container) {
        if (item != container->child)
            buf_putc(out, ',');
        if (object) {
            print_string(out, item->string);
            buf_putc(out, ':');
        }
        json_print(out, item);
    }
    return buf_putc(out, object ? '}' : ']');
}

/* cJSON prints only the scalars. It lets any bytes out of a string, and takes them one by one. */
int json_print(struct buf *out, const cJSON *tree)
{
    char scalar[SCALAR_TEXT_MAX];

    if (cJSON_IsObject(tree) || cJSON_IsArray(tree))
        return print_container(out, tree, cJSON_IsObject(tree));
    if (cJSON_IsRaw(tree))
        return utf8_append_text(out, slice_of(tree->valuestring));
    if (cJSON_IsString(tree)) {
        print_string(out, tree->valuestring);
        return out->overflowed ? -ENOBUFS : 0;
    }
    return cJSON_PrintPreallocated((cJSON *)tree, scalar, sizeof(scalar), false)
               ? buf_puts(out, scalar)
               : -ENOBUFS;
}

cJSON *json_get(const cJSON *object, const char *key)
{
    return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

const char *json_as_string(const cJSON *value)
{
    const char *text = cJSON_GetStringValue(value);

    return text && !strstr(text, HELD_NUL) ? text : NULL;
}

const char *json_get_string(const cJSON *object, const char *key)
{
    return json_as_string(json_get(object, key));
}

int json_as_bytes(struct buf *out, const cJSON *value)
{
    const char *text = cJSON_GetStringValue(value);

    if (!text)
        return -EINVAL;
    for (const char *nul; (nul = strstr(text, HELD_NUL)); text = nul + strlen(HELD_NUL)) {
        buf_append(out, SLICE(text, (size_t)(nul - text)));
        buf_putc(out, '\0');
    }
    return buf_puts(out, text);
}

bool json_array_has(const cJSON *array, const char *text)
{
    const cJSON *item;

    cJSON_ArrayForEach(item, array)
        if (streq(json_as_string(item), text))
            return true;
    return false;
}

bool json_is_int(const cJSON *value)
{
    if (!cJSON_IsNumber(value))
        return false;

    double number = value->valuedouble;
    return number >= -EXACT_INT_MAX && number <= EXACT_INT_MAX && number == (double)(int64_t)number;
}

int64_t json_get_int(const cJSON *object, const char *key, int64_t fallback)
{
    const cJSON *value = json_get(object, key);

    return value && json_is_int(value) ? (int64_t)value->valuedouble : fallback;
}

double json_get_number(const cJSON *object, const char *key, double fallback)
{
    const cJSON *value = json_get(object, key);

    return value && cJSON_IsNumber(value) ? value->valuedouble : fallback;
}

bool json_get_bool(const cJSON *object, const char *key, bool fallback)
{
    const cJSON *value = json_get(object, key);

    return cJSON_IsBool(value) ? cJSON_IsTrue(value) : fallback;
}

cJSON *json_text(struct slice bytes)
{
    AUTO_BUF struct buf text = {0};

    if (!utf8_is_text(bytes)) {
        utf8_append_text(&text, bytes);
        bytes = buf_slice(&text);
    }
    /* cJSON_CreateString would measure and copy it once more. */
    cJSON *string = cJSON_CreateStringReference(slice_to_string(bytes));
    string->type &= ~cJSON_IsReference;
    return string;
}

cJSON *json_string(const char *text)
{
    return text ? json_text(slice_of(text)) : cJSON_CreateNull();
}

cJSON *json_format(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    return json_string(text);
}

cJSON *json_strings(const char *const *list)
{
    cJSON *array = cJSON_CreateArray();

    while (list && *list)
        json_append_string(array, *list++);
    return array;
}

cJSON *json_int(int64_t value)
{
    /* cJSON prints fifteen digits, and calls that close enough. */
    const int64_t printed_exactly = 999999999999999;

    if (value >= -printed_exactly && value <= printed_exactly)
        return cJSON_CreateNumber((double)value);

    AUTO_FREE char *digits = xasprintf("%lld", (long long)value);
    return cJSON_CreateRaw(digits);
}

cJSON *json_raw(struct slice text)
{
    AUTO_BUF struct buf line = {0};

    json_append_line(&line, text);
    return line.len ? cJSON_CreateRaw(buf_string(&line)) : cJSON_CreateNull();
}

void json_set(cJSON *object, const char *key, cJSON *value)
{
    if (json_get(object, key))
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, value);
    else
        cJSON_AddItemToObject(object, key, value);
}

cJSON *json_set_fields(cJSON *object, const struct json_field *fields)
{
    for (; fields->key; fields++)
        if (fields->value)
            json_set(object, fields->key, fields->value);
    return object;
}

cJSON *json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();

    cJSON_AddItemToArray(array, object);
    return object;
}

void json_append_string(cJSON *array, const char *text)
{
    cJSON_AddItemToArray(array, json_text(slice_of(text)));
}
