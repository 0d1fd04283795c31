#include "agent/exec/terminal.h"

#include "lib/base/utf8.h"
#include "tests/unit/check.h"

#define ROWS 5
#define COLUMNS 10
#define RANDOM_ROUNDS 2000

DEFINE_AUTO(struct terminal *, terminal_free)

static void collect(struct slice bytes, void *typed)
{
    if (typed)
        buf_append(typed, bytes);
}

/* Shows it a byte at a time, which is the worst that a pipe can do. */
static void assert_screen(const char *written, const char *expected)
{
    AUTO(terminal_free) struct terminal *terminal = terminal_new(ROWS, COLUMNS, collect, NULL);
    AUTO_JSON cJSON *run = cJSON_CreateObject();

    for (; *written; written++)
        terminal_show(terminal, SLICE(written, 1));
    terminal_describe(terminal, run);
    assert_string_equal(json_get_string(run, "screen"), expected);
}

TEST(renders_what_a_person_would_see)
{
    assert_screen("one\r\n\033[31mtwo\033[m\033[1;2HX\033[4;3Hend", "oXe\ntwo\n\n  end");
    assert_screen("1\r\n2\r\n3\r\n4\r\n5\r\n6", "2\n3\n4\n5\n6");
    assert_screen("0123456789wrap", "0123456789\nwrap");
    assert_screen("日本e\314\201|\377", "日本e\314\201|" UTF8_REPLACEMENT);
    assert_screen("shell\033[?1049heditor\033[?1049l", "shell");
    assert_screen("-\033[4b|", "-----|");
    assert_screen("\033(0lqk\033(Bq", "┌─┐q");
}

TEST(survives_what_libvterm_would_not)
{
    assert_screen("\033[5bok", "ok");
    assert_screen("\033[1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1;1Hok",
                  "ok");
    assert_screen("\033[99999999999999999999@\302\200ok", "ok");
}

TEST(answers_questions_and_names_keys)
{
    AUTO_BUF struct buf typed = {0}, keys = {0};
    AUTO(terminal_free) struct terminal *terminal = terminal_new(ROWS, COLUMNS, collect, &typed);
    static const char *const names[] = {"Up", "C-c", "ctrl+D", "enter", "é", "^", "Space", "F1"};
    struct error err;

    terminal_show(terminal, slice_of("ab\033[6n"));
    assert_string_equal(buf_string(&typed), "\033[1;3R");
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        assert_int_equal(terminal_press(terminal, names[i], &keys, &err), 0);
    terminal_show(terminal, slice_of("\033[?1h"));
    assert_int_equal(terminal_press(terminal, "Up", &keys, &err), 0);
    assert_string_equal(buf_string(&keys), "\033[A\003\004\ré^ \033OP\033OA");
    assert_int_equal(terminal_press(terminal, "Upp", &keys, &err), -EINVAL);
}

static void append_random_piece(struct buf *out, unsigned *seed)
{
    static const char *const pieces[] = {
        "x",        "0123456789",   "日",       "😀",
        "\314\201", "\342\200\213", "\302\255", "\364\217\277\277",
        "\t",       "\b",           "\r",       "\n",
        "\016",     "\017",         "\0337",    "\0338",
        "\033M",    "\033H",        "\033c",    "\033#6",
        "\033(0",   "\033)0",
    };
    static const int numbers[] = {0,  1,  2,  3,  4,    5,    6,    7,   9,
                                  10, 11, 20, 69, 1047, 1048, 1049, 9999};

    if (rand_r(seed) % 2) {
        buf_puts(out, pieces[(size_t)rand_r(seed) % ARRAY_SIZE(pieces)]);
        return;
    }
    buf_puts(out, rand_r(seed) % 4 ? "\033[" : "\033[?");
    for (int n = rand_r(seed) % 3; n > 0; n--)
        buf_printf(out, "%d%s", numbers[(size_t)rand_r(seed) % ARRAY_SIZE(numbers)],
                   n > 1 ? ";" : "");
    buf_putc(out, (char)(rand_r(seed) % 4 ? '@' + rand_r(seed) % 63 : "hlr"[rand_r(seed) % 3]));
}

TEST(survives_random_sequences)
{
    unsigned seed = 1;

    for (int round = 0; round < RANDOM_ROUNDS; round++) {
        AUTO(terminal_free) struct terminal *terminal = terminal_new(ROWS, COLUMNS, collect, NULL);
        AUTO_JSON cJSON *run = cJSON_CreateObject();
        AUTO_BUF struct buf bytes = {0};

        for (int n = 0; n < 300; n++)
            append_random_piece(&bytes, &seed);
        terminal_show(terminal, buf_slice(&bytes));
        terminal_describe(terminal, run);
        assert_in_range(json_get_int(json_get(run, "cursor"), "row", 0), 1, ROWS);
        assert_in_range(json_get_int(json_get(run, "cursor"), "column", 0), 1, COLUMNS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(renders_what_a_person_would_see),
        cmocka_unit_test(survives_what_libvterm_would_not),
        cmocka_unit_test(answers_questions_and_names_keys),
        cmocka_unit_test(survives_random_sequences),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
