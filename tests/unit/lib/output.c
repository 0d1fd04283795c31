#include "lib/base/output.h"

#include "lib/base/escape.h"
#include "lib/base/utf8.h"
#include "tests/unit/check.h"

#define RANDOM_ROUNDS 20000

struct example {
    struct slice written;
    const char *read;
};

static void check_examples(const struct example *examples, size_t count, enum output_source source)
{
    for (size_t i = 0; i < count; i++) {
        AUTO_BUF struct buf out = {0};

        assert_int_equal(output_clean(&out, examples[i].written, source), 0);
        assert_string_equal(buf_string(&out), examples[i].read);
    }
}

TEST(keeps_text_and_replaces_what_is_not)
{
    const struct example examples[] = {
        {BYTES("a\tb  \n\n\fc"), "a\tb  \n\n\fc"},
        {BYTES("naïve 日本語 😀\n"), "naïve 日本語 😀\n"},
        {BYTES("a\377b"), "a" UTF8_REPLACEMENT "b"},
        {BYTES("l\0r"), "l" UTF8_REPLACEMENT "r"},
        {BYTES("dos\r\nlines\r\r\n"), "dos\nlines\n"},
    };

    check_examples(examples, ARRAY_SIZE(examples), OUTPUT_PIPE);
}

TEST(drops_escape_sequences_and_nothing_else)
{
    const struct example examples[] = {
        {BYTES("\033[1;31merror\033[0m\033[K: x\033(B"), "error: x"},
        {BYTES("\033]0;title\a\033]8;;http://a\033\\link\033]8;;\033\\"), "link"},
        {BYTES("\033]never ended\nnext"), "never ended\nnext"},
        {BYTES("a\033\nb\033[\303\251"), "a\nbé"},
        {BYTES("\033[?1049hnot a terminal\033[?1049l"), "not a terminal"},
        {BYTES("\033[Hfirst\n\033[Hsecond\n"), "first\nsecond\n"},
    };

    check_examples(examples, ARRAY_SIZE(examples), OUTPUT_PIPE);
}

TEST(keeps_the_last_frame)
{
    const struct example examples[] = {
        {BYTES("before\n\r1%\r2%\r3%\nafter"), "before\n3%\nafter"},
        {BYTES("1%\r2%\r3%\r"), "3%"},
        {BYTES("get 1\rget 2\rget 3\rFAILED\r\n"), "get 3\nFAILED\n"},
        {BYTES("Reading 1%\rReading 2%\rReading done\r\n"), "Reading done\n"},
        {BYTES("bar 1\rbar 2\r     \rCompiling\n"), "Compiling\n"},
        {BYTES("bar 1\rbar 2\r\033[KCompiling\n"), "Compiling\n"},
        {BYTES("old\033[2K\033[1Gnew\n"), "new\n"},
        {BYTES("top\na 1\nb 1\n\033[2Aa 2\nb 2\n"), "top\na 2\nb 2\n"},
        {BYTES("wait |\b/\b-\bé\bok"), "wait ok"},
        {BYTES("N\bNA\bA\n\b\bx"), "NA\nx"},
    };

    check_examples(examples, ARRAY_SIZE(examples), OUTPUT_PIPE);
}

TEST(a_move_of_the_cursor_erases_nothing)
{
    const struct example examples[] = {
        /* As Python's REPL writes a typed line, its value and the next prompt. */
        {BYTES(">>> 6*\033[6D>>> 6*7\033[7D\033[7C\033[7D\n\r42\r\n\033[1A\n>>> \033[4D\033[4C"),
         ">>> 6*7\n42\n>>> "},
        {BYTES("same\nb 1\n\033[2A\nb 2\n"), "same\nb 2\n"},
        {BYTES("a\nb\n\033[2A\033[2Bc\n\033[A"), "a\nb\nc\n"},
        {BYTES("a\ngone\n\033[A\033[J"), "a\n"},
        {BYTES("abc\033[2D\033[K\n"), "a\n"},
    };

    check_examples(examples, ARRAY_SIZE(examples), OUTPUT_TERMINAL);
}

TEST(leaves_full_screen_programs_to_the_screen)
{
    const struct example terminal[] = {
        {BYTES("$ vi\r\n\033[?1049h~\r\n~\033[5A\033[?1049l$ "), "$ vi\n$ "},
        {BYTES("$ top\r\n\033[Hload 1\r\n\033[Hload 2\r\n"), "$ top\nload 2\n"},
    };
    const struct example alternate[] = {{BYTES("~\r\n\033[?1049ldone"), "done"}};

    check_examples(terminal, ARRAY_SIZE(terminal), OUTPUT_TERMINAL);
    check_examples(alternate, ARRAY_SIZE(alternate), OUTPUT_ALTERNATE_SCREEN);
}

TEST(cuts_between_lines_and_counts_what_it_cut)
{
    AUTO_BUF struct buf text = {0}, out = {0};

    for (int i = 1000; i < 2000; i++)
        buf_printf(&text, "%d\n", i);
    assert_true(output_cut(&out, buf_slice(&text), OUTPUT_MARK_MAX + 66));
    assert_string_equal(buf_string(&out), "1000\n1001\n1002\n1003\n[... 4935 bytes omitted ...]\n"
                                          "1991\n1992\n1993\n1994\n1995\n1996\n1997\n1998\n1999\n");
    buf_clear(&out);
    assert_false(output_cut(&out, buf_slice(&text), text.len));
    assert_int_equal(out.len, text.len);
}

TEST(holds_back_what_is_half_written)
{
    assert_true(slice_is(escape_trim_end(BYTES("a\033[1mb\033[3")), "a\033[1mb"));
    assert_true(slice_is(escape_trim_end(BYTES("a\033]0;ti\033")), "a"));
    assert_true(slice_is(escape_trim_end(BYTES("a\346\227")), "a"));
    assert_true(slice_is(escape_trim_end(BYTES("a\033[m")), "a\033[m"));
}

TEST(defuses_all_but_colour_and_redrawing)
{
    AUTO_BUF struct buf out = {0};

    output_defuse(&out,
                  BYTES("\033[31ma\r\033[K\033]52;c;eA==\a\033[6n\033[>4;2m\302\2336n\005\0b\n"));
    assert_string_equal(buf_string(&out), "\033[31ma\r\033[K6nb\n");
}

TEST(any_bytes_become_bounded_text)
{
    static const char *const pieces[] = {
        "\033", "[",    "]",    "\r",   "\n",     "\b",      "\a",          "2",
        ";",    "A",    "D",    "H",    "K",      "x ",      "é",           "😀",
        "\377", "\346", "\302", "\233", "\033[H", "\033[3A", "\033[?1049h", "\033[?1049l",
    };
    unsigned seed = 1;

    for (int round = 0; round < RANDOM_ROUNDS; round++) {
        AUTO_BUF struct buf raw = {0}, clean = {0}, cut = {0};
        size_t max = (size_t)rand_r(&seed) % 100;

        for (int n = rand_r(&seed) % 200; n > 0; n--)
            buf_puts(&raw, pieces[(size_t)rand_r(&seed) % ARRAY_SIZE(pieces)]);
        buf_puts(&clean, "earlier\ntext");
        output_clean(&clean, buf_slice(&raw), (enum output_source)(round % 3));
        assert_true(slice_starts_with(buf_slice(&clean), "earlier\ntext"));
        assert_true(utf8_is_text(buf_slice(&clean)));
        assert_null(strpbrk(buf_string(&clean), "\033\r\b"));

        output_cut(&cut, buf_slice(&clean), max);
        assert_true(cut.len <= max);
        assert_true(utf8_is_text(buf_slice(&cut)));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keeps_text_and_replaces_what_is_not),
        cmocka_unit_test(drops_escape_sequences_and_nothing_else),
        cmocka_unit_test(keeps_the_last_frame),
        cmocka_unit_test(a_move_of_the_cursor_erases_nothing),
        cmocka_unit_test(leaves_full_screen_programs_to_the_screen),
        cmocka_unit_test(cuts_between_lines_and_counts_what_it_cut),
        cmocka_unit_test(holds_back_what_is_half_written),
        cmocka_unit_test(defuses_all_but_colour_and_redrawing),
        cmocka_unit_test(any_bytes_become_bounded_text),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
