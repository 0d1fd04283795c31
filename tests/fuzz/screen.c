/* What a program in a workstation may draw on a person's terminal. */
#include "lib/base/escape.h"
#include "lib/base/screen_guard.h"
#include "tests/fuzz/support/fuzz.h"

static void guard(struct slice bytes, size_t piece, enum screen_age age, struct buf *out)
{
    struct screen_guard guard = {0};

    for (; bytes.len; bytes = slice_skip(bytes, piece))
        screen_guard_pass(&guard, fuzz_copy(slice_head(bytes, piece)), age, out);
    screen_guard_end(&guard, out);
}

static bool starts_with_any(struct slice text, const char *const *starts)
{
    while (*starts && !slice_starts_with(text, *starts))
        starts++;
    return *starts;
}

/* A sequence that is not whole could join what follows it into one that was never judged. */
static size_t check_escape(struct slice bytes, enum screen_age age)
{
    static const char *const strings[] = {"\033]0;",   "\033]2;",   "\033]8;",
                                          "\033]10;?", "\033]11;?", NULL};
    struct escape escape = escape_scan(bytes);

    ensure(escape.kind != ESCAPE_INCOMPLETE && escape.kind != ESCAPE_MALFORMED);
    ensure(escape.kind != ESCAPE_STRING || starts_with_any(bytes, strings));
    if (escape.kind == ESCAPE_CONTROL) {
        ensure(escape.final != 'i' && (escape.final != 't' || escape_number(&escape, 0) != 21));
        ensure(age == SCREEN_LIVE || !strchr("cnp", escape.final));
    }
    return escape.len;
}

static void check(struct slice bytes, size_t piece, enum screen_age age)
{
    AUTO_BUF struct buf out = {0};

    guard(bytes, piece, age, &out);
    ensure(fuzz_is_utf8(buf_slice(&out)));
    for (struct slice rest = buf_slice(&out); rest.len;) {
        size_t len =
            *rest.data == ESCAPE_BYTE ? check_escape(rest, age) : escape_plain_prefix(rest);

        ensure(len || (*rest.data >= '\a' && *rest.data <= '\017'));
        rest = slice_skip(rest, len ?: 1);
    }
}

void fuzz(struct slice input)
{
    for (enum screen_age age = SCREEN_LIVE; age <= SCREEN_PAST; age++) {
        check(input, input.len, age);
        check(input, fuzz_piece(input), age);
    }
}
