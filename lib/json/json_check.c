/* The strict check. cJSON is lenient in ways that lose data, so it only ever sees what passed. */
#include "lib/base/utf8.h"
#include "lib/json/json_text.h"

struct checker {
    struct slice text, rest;
    size_t values;
    struct buf keys;  /* the unquoted keys of the objects now open */
    struct buf spans; /* a struct span for each of them */
    struct error *err;
};

struct span {
    size_t offset, len;
};

static int check_value(struct checker *c, unsigned depth);

static int fail(struct checker *c, const char *problem)
{
    return error_set(c->err, EINVAL, "invalid JSON at byte %zu: %s", c->text.len - c->rest.len,
                     c->rest.len ? problem : "it ends too early");
}

static int peek(const struct checker *c)
{
    return c->rest.len ? (unsigned char)c->rest.data[0] : -1;
}

static bool eat_one_of(struct checker *c, const char *choices)
{
    bool found = peek(c) > 0 && strchr(choices, peek(c));

    if (found)
        c->rest = slice_skip(c->rest, 1);
    return found;
}

static bool eat_run_of(struct checker *c, const char *choices)
{
    size_t before = c->rest.len;

    while (eat_one_of(c, choices))
        continue;
    return c->rest.len < before;
}

/* Eats `token` if it is next after any white space. */
static bool eat_token(struct checker *c, const char *token)
{
    eat_run_of(c, " \t\r\n");
    return slice_eat(&c->rest, token);
}

static int check_number(struct checker *c)
{
    static const char digits[] = "0123456789";

    eat_one_of(c, "-");
    if (!eat_one_of(c, "0") && !eat_run_of(c, digits))
        return fail(c, "expected a value");
    if (eat_one_of(c, ".") && !eat_run_of(c, digits))
        return fail(c, "expected a digit");
    if (!eat_one_of(c, "eE"))
        return 0;
    eat_one_of(c, "+-");
    return eat_run_of(c, digits) ? 0 : fail(c, "expected a digit");
}

/* Returns the code unit of a \uXXXX escape, or -1. */
static long eat_code_unit(struct checker *c)
{
    char hex[5];

    if (!slice_eat(&c->rest, "\\u") || !slice_copy(slice_head(c->rest, 4), hex, sizeof(hex)) ||
        strspn(hex, "0123456789abcdefABCDEF") != 4)
        return -1;
    c->rest = slice_skip(c->rest, 4);
    return strtol(hex, NULL, 16);
}

static bool is_short_escape(struct slice s)
{
    static const bool letters[UCHAR_MAX + 1] = {
        ['"'] = 1, ['\\'] = 1, ['/'] = 1, ['b'] = 1, ['f'] = 1, ['n'] = 1, ['r'] = 1, ['t'] = 1};

    return s.len >= 2 && s.data[0] == '\\' && letters[(unsigned char)s.data[1]];
}

/* Passes over the ASCII and the two-byte escapes that nearly all of a string is made of. */
static struct slice skip_ordinary(struct slice s)
{
    for (;;) {
        s = slice_skip(s, json_plain_prefix(s));
        if (!is_short_escape(s))
            return s;
        do
            s = slice_skip(s, 2);
        while (is_short_escape(s));
    }
}

static int check_long_escape(struct checker *c)
{
    if (!slice_starts_with(c->rest, "\\u")) {
        c->rest = slice_skip(c->rest, 1);
        return fail(c, "unknown escape; write \\\\ for a backslash");
    }

    long unit = eat_code_unit(c);
    if (unit < 0)
        return fail(c, "\\u needs four hex digits");
    if (unit < 0xd800 || unit > 0xdfff)
        return 0;
    long low = unit < 0xdc00 ? eat_code_unit(c) : -1;
    return low >= 0xdc00 && low <= 0xdfff ? 0 : fail(c, "half of a surrogate pair");
}

/* Starts after the opening quote. */
static int check_string(struct checker *c)
{
    for (;;) {
        uint32_t codepoint;

        c->rest = skip_ordinary(c->rest);
        int next = peek(c);
        if (next == '"') {
            c->rest = slice_skip(c->rest, 1);
            return 0;
        }
        if (next == '\\') {
            int r = check_long_escape(c);
            if (r < 0)
                return r;
            continue;
        }
        if (next < ' ')
            return fail(c, "a control character in a string must be escaped");
        size_t len = utf8_decode(c->rest, &codepoint);
        if (len == 0)
            return fail(c, "not UTF-8");
        c->rest = slice_skip(c->rest, len);
    }
}

static int check_key(struct checker *c)
{
    if (!eat_token(c, "\""))
        return fail(c, "expected a key in double quotes");

    const char *start = c->rest.data - 1;
    int r = check_string(c);
    if (r < 0)
        return r;

    struct span span = {.offset = c->keys.len};
    r = json_unquote(&c->keys, SLICE(start, (size_t)(c->rest.data - start)));
    span.len = c->keys.len - span.offset;
    if (r < 0 || buf_append(&c->spans, SLICE(&span, sizeof(span))) < 0)
        return error_set(c->err, ENOMEM, "no memory to check the keys of this JSON");
    return eat_token(c, ":") ? 0 : fail(c, "expected a colon");
}

static int compare_keys(const void *first, const void *second, void *keys)
{
    const struct span *a = first, *b = second;

    if (a->len != b->len)
        return a->len < b->len ? -1 : 1;
    return memcmp((char *)keys + a->offset, (char *)keys + b->offset, a->len);
}

/* Checks the keys that were recorded from offset `from` of c->spans on, and forgets them. */
static int check_distinct(struct checker *c, size_t from)
{
    struct span *spans = (struct span *)(void *)(c->spans.data + from);
    size_t count = (c->spans.len - from) / sizeof(*spans);
    size_t first_key = spans[0].offset;

    qsort_r(spans, count, sizeof(*spans), compare_keys, c->keys.data);
    for (size_t i = 1; i < count; i++) {
        struct slice key = SLICE(c->keys.data + spans[i].offset, spans[i].len);

        if (compare_keys(&spans[i - 1], &spans[i], c->keys.data) == 0)
            return error_set(c->err, EINVAL, "invalid JSON: the key \"%.*s\" appears twice",
                             SLICE_ARG(key));
    }
    buf_truncate(&c->spans, from);
    buf_truncate(&c->keys, first_key);
    return 0;
}

/* Starts after the opening bracket. */
static int check_container(struct checker *c, bool object, unsigned depth)
{
    const char *closer = object ? "}" : "]";
    size_t spans = c->spans.len;

    if (depth > JSON_DEPTH_MAX)
        return error_set(c->err, E2BIG, "the JSON is nested deeper than the limit of %d levels",
                         JSON_DEPTH_MAX);
    if (eat_token(c, closer))
        return 0;
    do {
        int r = object ? check_key(c) : 0;
        if (r == 0)
            r = check_value(c, depth);
        if (r < 0)
            return r;
    } while (eat_token(c, ","));

    if (!eat_token(c, closer))
        return fail(c, object ? "expected a comma or }" : "expected a comma or ]");
    return object ? check_distinct(c, spans) : 0;
}

static int check_value(struct checker *c, unsigned depth)
{
    if (++c->values > JSON_VALUES_MAX)
        return error_set(c->err, E2BIG, "the JSON holds more than the limit of %d values",
                         JSON_VALUES_MAX);
    if (eat_token(c, "\""))
        return check_string(c);
    if (eat_token(c, "{"))
        return check_container(c, true, depth + 1);
    if (eat_token(c, "["))
        return check_container(c, false, depth + 1);
    if (eat_token(c, "true") || eat_token(c, "false") || eat_token(c, "null"))
        return 0;
    return check_number(c);
}

int json_check(struct slice text, struct error *err)
{
    struct checker c = {.text = text, .rest = text, .err = err};

    int r = check_value(&c, 0);
    if (r == 0 && eat_token(&c, "") && c.rest.len)
        r = fail(&c, "more text follows the value");
    buf_free(&c.keys);
    buf_free(&c.spans);
    return r;
}
