/* What is made of a program's output. The first byte chooses the source and the sizes. */
#include "lib/base/output.h"
#include "agent/exec/terminal.h"
#include "lib/base/escape.h"
#include "lib/base/utf8.h"
#include "tests/fuzz/support/fuzz.h"

#define EARLIER "earlier\ntext"
#define ROWS 5
#define COLUMNS 12

static void cut_keeps_to_its_size(struct slice text, size_t max)
{
    AUTO_BUF struct buf cut = {0};

    ensure(output_cut(&cut, text, max) == (text.len > max));
    ensure(cut.len <= max && fuzz_is_utf8(buf_slice(&cut)));
    ensure(text.len > max || slice_equal(buf_slice(&cut), text));
}

static void check_cleaning(struct slice bytes, enum output_source source, size_t max)
{
    AUTO_BUF struct buf clean = {0}, again = {0}, later = {0}, small = BUF_LIMITED(max + 1);

    ensure(output_clean(&clean, bytes, source) == 0);
    struct slice text = fuzz_copy(buf_slice(&clean));
    ensure(fuzz_is_utf8(text) && buf_string(&clean) && !fuzz_has_any(text, "\033\r\b"));

    output_clean(&again, text, OUTPUT_PIPE);
    ensure(slice_equal(buf_slice(&again), text));

    /* No sequence reaches back into what the buffer already held. */
    buf_puts(&later, EARLIER);
    output_clean(&later, bytes, source);
    struct slice added = buf_slice(&later);
    ensure(slice_eat(&added, EARLIER) && slice_equal(added, text));

    ensure(output_clean(&small, bytes, source) < 0 || slice_equal(buf_slice(&small), text));
    cut_keeps_to_its_size(text, max);
}

static void ensure_harmless(const char *text)
{
    for (const char *c = text; *c; c++) {
        if (*c == ESCAPE_BYTE) {
            ensure(*++c == '[');
            c += 1 + strspn(c + 1, "0123456789;:");
            ensure(*c && strchr("mKGA", *c));
        }
        ensure(((uint8_t)*c >= ' ' && *c != '\177') || strchr("\n\r\t\b", *c));
        ensure(*c != '\xc2' || (uint8_t)c[1] >= 0xa0);
    }
}

static void check_defusing(struct slice bytes, size_t at)
{
    AUTO_BUF struct buf whole = {0}, parts = {0};
    struct slice first = escape_trim_end(fuzz_copy(slice_head(bytes, at)));

    ensure(output_defuse(&whole, bytes) == 0);
    ensure(fuzz_is_utf8(buf_slice(&whole)) && buf_string(&whole));
    ensure_harmless(buf_string(&whole));

    /* Wherever it is cut, unless one broken sequence runs into the next there. */
    if (escape_trim_end(first).len < first.len)
        return;
    output_defuse(&parts, fuzz_copy(first));
    output_defuse(&parts, slice_skip(bytes, first.len));
    ensure(slice_equal(buf_slice(&parts), buf_slice(&whole)));
}

static void ignore_typing(UNUSED struct slice bytes, UNUSED void *context)
{
}

static void check_screen(struct slice bytes, size_t piece)
{
    struct terminal *terminal = terminal_new(ROWS, COLUMNS, ignore_typing, NULL);
    AUTO_JSON cJSON *run = cJSON_CreateObject();

    for (; bytes.len; bytes = slice_skip(bytes, piece))
        terminal_show(terminal, fuzz_copy(slice_head(bytes, piece)));
    terminal_describe(terminal, run);
    terminal_free(terminal);

    const char *screen = json_get_string(run, "screen");
    ensure(screen && fuzz_is_utf8(slice_of(screen)) && !strchr(screen, ESCAPE_BYTE));
}

void fuzz(struct slice input)
{
    uint8_t choice = fuzz_take_byte(&input);

    if (choice % 4 > OUTPUT_ALTERNATE_SCREEN) {
        check_screen(input, choice);
        return;
    }
    check_cleaning(input, choice % 4, choice);
    check_defusing(input, choice / 4);
}
