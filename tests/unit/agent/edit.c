#include "agent/files/edit.h"

#include "agent/files/patch.h"
#include "agent/files/text.h"
#include "lib/base/utf8.h"
#include "tests/unit/check.h"

#define ROUNDS 4000
#define SEED 20260101u

static void assert_bytes(const struct buf *actual, struct slice expected)
{
    assert_int_equal(actual->len, expected.len);
    assert_memory_equal(buf_slice(actual).data, expected.data, expected.len);
}

static void check(const char *text, const char *old, const char *new, bool all,
                  const char *expected)
{
    struct edit edit = {slice_of(old), slice_of(new), .replace_all = all};
    AUTO_BUF struct buf out = {0};
    struct error err;

    assert_int_equal(edit_apply(&edit, slice_of(text), &out, &err), 0);
    assert_string_equal(buf_string(&out), expected);
}

static void check_refusal(const char *text, const char *old, const char *words)
{
    struct edit edit = {slice_of(old), .new_text = slice_of("NEW")};
    AUTO_BUF struct buf out = {0};
    struct error err;

    assert_true(edit_apply(&edit, slice_of(text), &out, &err) < 0);
    assert_says(err, words);
}

TEST(lines_end_as_their_neighbours_do)
{
    check("a\r\nb\r\nc\n", "a\nb", "a\nB", false, "a\r\nB\r\nc\n");
    check("a\r\nb\r\n", "a", "a\nx", false, "a\r\nx\r\nb\r\n");
    check("a\r\nb", "b", "b\nc", false, "a\r\nb\r\nc");
    check("a\r\nb\r\n", "\nb", "\nB", false, "a\r\nB\r\n");
    check("a\r\nb\nc\r\n", "a\nb\nc", "x\ny\nz", false, "x\r\ny\nz\r\n");
    check("a\r\nb\r\nc\r\n", "b\n", "", false, "a\r\nc\r\n");
    check("a\nb\n", "a\r\nb", "A\r\nx\r\nB", false, "A\nx\nB\n");
    check("a\r\nb\r\n", "a", "x\r\ny", false, "x\r\ny\r\nb\r\n");
}

TEST(endings_can_be_edited)
{
    check("a\r\nb\r\n", "\r\n", "\n", true, "a\nb\n");
    check("a\nb\r\n", "\n", "\r\n", true, "a\r\nb\r\n");
}

TEST(new_text_is_literal)
{
    check("x = 1", "1", "$$ \\1 $& %s", false, "x = $$ \\1 $& %s");
    check("aaaa", "aa", "aaa", true, "aaaaaa");
}

TEST(refusals_say_where)
{
    check_refusal("one\ntwo\none\n", "one", "2 times, at lines 1, 3");
    check_refusal("aaa", "aa", "2 times");
    check_refusal("xxxxxxxxxxxxxxxxxxxx", "x", "more than 10 times");
    check_refusal("int a;\n\nif (ready) {\n\tlaunch();\n}\n", "if (ready) {\n    launch();",
                  "line 3, and differs only in white space:\nif (ready) {\n\tlaunch();");
    check_refusal("alpha\nreturn total * rate;\nomega\n", "return total * rates;",
                  "line 2:\nreturn total * rate;");
    check_refusal("alpha\nNEW\n", "old", "new_text is there, at line 2");
    check_refusal("alpha\n", "zzzzzz", "Nothing in the file is like it");
    check_refusal("a\rb\r", "a\nb", "lines end with \\r alone");
    check_refusal("", "", "old_text is empty");
}

static size_t below(unsigned *seed, size_t limit)
{
    return (size_t)rand_r(seed) % limit;
}

/* Appends the same words to a file's text, with its endings, and to what a model would type. */
static void add_words(unsigned *seed, const char *ending, bool latin1, struct buf *file,
                      struct buf *typed)
{
    static const char *const words[] = {"\n", "\n", "\t", " ", "a",  "bb",   "$1", "\\",
                                        "é",  "€",  "-",  "+", "字", "🙂", "م"};
    const size_t latin1_words = 12;

    for (size_t count = below(seed, 14); count; count--) {
        const char *word = words[below(seed, latin1 ? latin1_words : ARRAY_SIZE(words))];
        const char *own = ending ?: below(seed, 2) ? "\r\n" : "\n";

        buf_puts(file, streq(word, "\n") ? own : word);
        buf_puts(typed, word);
    }
}

static void edit_bytes(struct edit *edit, struct slice bytes, const char *charset, struct buf *out)
{
    AUTO_TEXT struct text text = {0};
    AUTO_BUF struct buf edited = {0};
    struct error err;

    assert_int_equal(text_decode(bytes, charset, &text, &err), 0);
    assert_int_equal(edit_apply(edit, text.chars, &edited, &err), 0);
    assert_int_equal(text_encode(buf_slice(&edited), text.encoding, out, &err), 0);
}

/* The file is head, <middle>, tail. Only the middle may change, and it in the file's own manner. */
static void one_round(unsigned *seed)
{
    static const char *const charsets[] = {"UTF-8",    "CP1252",   "UTF-16LE",
                                           "UTF-16BE", "UTF-32LE", "GB18030"};
    struct text_encoding encoding = {TEXT_CONVERTED,
                                     .charset = charsets[below(seed, ARRAY_SIZE(charsets))]};
    const char *ending = below(seed, 2) ? "\r\n" : "\n";
    bool latin1 = streq(encoding.charset, "CP1252");
    AUTO_BUF struct buf before = {0}, after = {0}, old = {0}, new = {0}, tail = {0}, unused = {0};
    AUTO_BUF struct buf file = {0}, expected = {0}, actual = {0};
    struct error err;

    buf_puts(&before, latin1 ? "é " : below(seed, 2) ? "\ufeff" : "");
    add_words(seed, NULL, latin1, &before, &unused);
    buf_printf(&before, "%s<", ending);
    buf_append(&after, buf_slice(&before));
    buf_putc(&old, '<');
    buf_putc(&new, '<');
    add_words(seed, ending, latin1, &before, &old);
    add_words(seed, ending, latin1, &after, &new);
    buf_putc(&old, '>');
    buf_putc(&new, '>');
    buf_printf(&tail, ">%s", below(seed, 4) ? ending : "");
    if (tail.len > 1)
        add_words(seed, NULL, latin1, &tail, &unused);
    buf_append(&before, buf_slice(&tail));
    buf_append(&after, buf_slice(&tail));

    assert_int_equal(text_encode(buf_slice(&before), encoding, &file, &err), 0);
    assert_int_equal(text_encode(buf_slice(&after), encoding, &expected, &err), 0);
    if (!streq(encoding.charset, "UTF-8") && utf8_is_text(buf_slice(&file)))
        return;
    edit_bytes(&(struct edit){buf_slice(&old), .new_text = buf_slice(&new)}, buf_slice(&file),
               encoding.charset, &actual);
    assert_bytes(&actual, buf_slice(&expected));
}

TEST(every_other_byte_is_kept)
{
    unsigned seed = SEED;

    for (int round = 0; round < ROUNDS; round++)
        one_round(&seed);
}

TEST(any_bytes_survive_decoding)
{
    static const char alphabet[] = "\0\0a\n\xff\xfe\xd8\xdc\x81\xc3\xa9";
    unsigned seed = SEED;
    struct error err;

    for (int round = 0; round < 10 * ROUNDS; round++) {
        AUTO_BUF struct buf bytes = {0}, again = {0};
        AUTO_TEXT struct text text = {0};

        buf_puts(&bytes, (const char *[]){"", "\xff\xfe", "\xfe\xff"}[below(&seed, 3)]);
        for (size_t count = below(&seed, 12); count; count--)
            buf_putc(&bytes, alphabet[below(&seed, sizeof(alphabet) - 1)]);
        if (text_decode(buf_slice(&bytes), below(&seed, 2) ? "Shift_JIS" : NULL, &text, &err) < 0)
            continue;
        assert_int_equal(text_encode(text.chars, text.encoding, &again, &err), 0);
        assert_bytes(&again, buf_slice(&bytes));
    }
}

TEST(the_diff_is_a_patch_for_the_same_change)
{
    static const char *const pieces[] = {"bb", "a", "a\n", "\nbb", "\n\n", "\n"};
    unsigned seed = SEED;
    struct error err;
    int compared = 0;

    for (int round = 0; round < ROUNDS; round++) {
        AUTO_BUF struct buf text = {0}, new = {0}, unused = {0}, edited = {0}, diff = {0},
                            patched = {0};
        CLEANUP(patch_release) struct patch patch = {0};

        for (int i = 0; i < 6; i++)
            add_words(&seed, "\n", false, &text, &unused);
        if (below(&seed, 4))
            add_words(&seed, "\n", false, &unused, &new);
        struct edit edit = {slice_of(pieces[below(&seed, ARRAY_SIZE(pieces))]), buf_slice(&new),
                            .replace_all = true};
        struct patch_notes notes = {"file", .count = 0};
        buf_puts(&diff, "--- a/x\n+++ b/x\n");
        if (edit_apply(&edit, buf_slice(&text), &edited, &err) < 0 ||
            slice_equal(buf_slice(&text), buf_slice(&edited)) ||
            !edit_diff(&edit, buf_slice(&text), buf_slice(&edited), &diff))
            continue;
        if (patch_parse(buf_slice(&diff), &patch, &err) < 0 ||
            patch_apply(patch.files, buf_slice(&text), &patched, &notes, &err) < 0 ||
            !slice_equal(buf_slice(&patched), buf_slice(&edited)))
            fail_msg("round %d: [%s] with\n%s", round, buf_string(&text), buf_string(&diff));
        compared++;
    }
    assert_true(compared > ROUNDS / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_end_as_their_neighbours_do),
        cmocka_unit_test(endings_can_be_edited),
        cmocka_unit_test(new_text_is_literal),
        cmocka_unit_test(refusals_say_where),
        cmocka_unit_test(every_other_byte_is_kept),
        cmocka_unit_test(any_bytes_survive_decoding),
        cmocka_unit_test(the_diff_is_a_patch_for_the_same_change),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
