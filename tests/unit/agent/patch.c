#include "agent/files/patch.h"

#include "tests/unit/check.h"

#define NAMES "--- a/x\n+++ b/x\n"
#define UPDATE(hunks) "*** Begin Patch\n*** Update File: x\n" hunks "*** End Patch\n"
#define NO_NEWLINE "\\ No newline at end of file\n"

static int run(const char *text, struct slice diff, struct buf *out, struct error *err)
{
    CLEANUP(patch_release) struct patch patch = {0};
    struct patch_notes notes = {.count = PATCH_NOTES_MAX};

    return patch_parse(diff, &patch, err)
               ?: patch_apply(patch.files, slice_of(text), out, &notes, err);
}

static void check(const char *text, const char *diff, const char *expected)
{
    AUTO_BUF struct buf out = {0};
    struct error err;

    if (run(text, slice_of(diff), &out, &err) < 0)
        fail_msg("%s\n%s", diff, err.message);
    assert_string_equal(buf_string(&out), expected);
}

static void check_refusal(const char *text, const char *diff, const char *words)
{
    AUTO_BUF struct buf out = {0};
    struct error err = {""};

    if (run(text, slice_of(diff), &out, &err) == 0 || !strstr(err.message, words))
        fail_msg("%s\n\"%s\" lacks \"%s\"", diff, err.message, words);
}

static void check_names(const char *diff, enum patch_action action, const char *old,
                        const char *new)
{
    CLEANUP(patch_release) struct patch patch = {0};
    struct error err;

    assert_int_equal(patch_parse(slice_of(diff), &patch, &err), 0);
    assert_int_equal(patch.files->action, action);
    assert_string_equal(patch.files->old_path, old);
    assert_string_equal(patch.files->new_path, new);
}

TEST(a_doubled_byte_order_mark_matches_itself)
{
    check("\ufeff\ufeffa\nb\n", NAMES "@@ -1,2 +1,2 @@\n \ufeff\ufeffa\n-b\n+B\n",
          "\ufeff\ufeffa\nB\n");
    check("\ufeff\ufeffa\n", NAMES "@@ -1 +1 @@\n-\ufeff\ufeffa\n+\ufeff\ufeffA\n",
          "\ufeff\ufeffA\n");
}

TEST(a_file_of_only_a_byte_order_mark_has_one_line_or_none)
{
    check("\ufeff", NAMES "@@ -1 +1 @@\n-\ufeff\n" NO_NEWLINE "+\ufeffa\n", "\ufeffa\n");
    check("\ufeff", NAMES "@@ -1 +0,0 @@\n-\ufeff\n" NO_NEWLINE, "");
    check("\ufeff", UPDATE("@@\n+a\n"), "\ufeffa\n");
}

TEST(counts_and_numbers_may_be_wrong)
{
    check("a\nb\nc\n", NAMES "@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n", "a\nB\nc\n");
    check("a\nb\nc\n", NAMES "@@ -40,1 +40,1 @@\n a\n-b\n+B\n+C\n c", "a\nB\nC\nc\n");
    check("a\nb\nc\n", NAMES "@@ -1,9 +1,9 @@\n-b\n+B\n\n\n", "a\nB\nc\n");
    check("a\nb\nc\n", NAMES "@@ ... @@\n-c\n+C\n@@\n-a\n+A\n", "A\nb\nC\n");
    check("a\nb\n", NAMES "@@ -1 +1 @@\n-a\n+A\n    \n", "A\nb\n");
    check("a\n\nb\n", NAMES "@@ -1,3 +1,3 @@\n a\n\n-b\n+B\n", "a\n\nB\n");
    check("a  \nb\n", NAMES "@@ -1,2 +1,2 @@\n a\n-b\n+B\n", "a  \nB\n");
    check("a\nb\nc\n", NAMES "@@ -1,2 +1,2 @@\n-a\n+A\n b\n@@ -2,2 +2,2 @@\n b\n-c\n+C\n",
          "A\nb\nC\n");
}

TEST(numbers_choose_between_equal_places)
{
    check("x\ny\nx\ny\nx\n", NAMES "@@ -3 +3 @@\n-x\n+X\n", "x\ny\nX\ny\nx\n");
    check("a\nb\n", NAMES "@@ -0,0 +1 @@\n+0\n@@ -1,0 +3 @@\n+1\n", "0\na\n1\nb\n");
    check_refusal("x\ny\nx\n", NAMES "@@\n-x\n+X\n", "both line 1 and line 3");
}

TEST(prose_around_a_diff_is_skipped)
{
    check("a\n", "Here:\n- one\n```diff\n" NAMES "@@ -1 +1 @@\n-a\n+A\n```\n- done\n", "A\n");
    check("a\n",
          "Subject: x\n---\n x | 2\n\ndiff --git a/x b/x\n" NAMES
          "@@ -1 +1 @@\n-a\n+A\n-- \n2.47.0\n",
          "A\n");
    check("-- old\nz\n", NAMES "@@ -1,2 +1,2 @@\n--- old\n+++ new\n z\n", "++ new\nz\n");
}

TEST(endings_and_marks_are_kept)
{
    check("a\r\nb\r\n", NAMES "@@ -1,2 +1,3 @@\n a\n+x\n b\n", "a\r\nx\r\nb\r\n");
    check("a\nb\n", "--- a/x\r\n+++ b/x\r\n@@ -1 +1 @@\r\n-a\r\n+A\r\n", "A\nb\n");
    check("a\r\n", NAMES "@@ -1 +1 @@\n-a\r\n+a\n", "a\n");
    check("\ufeffa\nb\n", NAMES "@@ -1 +1 @@\n-a\n+A\n", "\ufeffA\nb\n");
    check("\ufeffa\n", NAMES "@@ -1 +1 @@\n-\ufeffa\n+\ufeffA\n", "\ufeffA\n");
    check("\ufeffa\n", NAMES "@@ -1 +1,2 @@\n+0\n \ufeffa\n", "\ufeff0\na\n");
    check("a\r\nb", NAMES "@@ -2 +2,2 @@\n b\n+c\n", "a\r\nb\r\nc");
    check("a", NAMES "@@ -1 +1 @@\n-a\n" NO_NEWLINE "+a\n", "a\n");
    check("a\n", NAMES "@@ -1 +1 @@\n-a\n+a\n" NO_NEWLINE, "a");
}

TEST(the_envelope_form)
{
    const char *two = "class A:\n  def f():\n    pass\nclass B:\n  def f():\n    pass\n";

    check(two, UPDATE("@@ class B:\n@@   def f():\n-    pass\n+    go()\n"),
          "class A:\n  def f():\n    pass\nclass B:\n  def f():\n    go()\n");
    check("a\nb\n", UPDATE(" a\n-b\n+B\n"), "a\nB\n");
    check("x\ny\nx\n", UPDATE("@@\n-x\n+X\n*** End of File\n"), "x\ny\nX\n");
    check("a\nb\n", UPDATE("@@\n+z\n"), "a\nb\nz\n");
    check("a\nb\n", UPDATE("@@ a\n+z\n"), "a\nz\nb\n");
    check("", "apply_patch <<EOF\n*** Begin Patch\n*** Add File: x\n+a\n\n+b\n*** End Patch\nEOF\n",
          "a\n\nb\n");
    check("a\n", NAMES "@@ -1 +1,2 @@\n a\n+*** Begin Patch\n", "a\n*** Begin Patch\n");
}

TEST(names_as_tools_write_them)
{
    check_names("--- a/my file\t2026-01-01\n+++ b/my file\t2026\n@@\n-a\n", PATCH_UPDATE, "my file",
                "my file");
    check_names("--- a/x\n+++ a/x\n@@\n-a\n", PATCH_UPDATE, "a/x", "a/x");
    check_names("--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+a\n", PATCH_ADD, "n", "n");
    check_names("--- a/n\n+++ /dev/null\n", PATCH_DELETE, "n", "n");
    check_names("diff --git a/a b b/a b\nnew file mode 100644\n", PATCH_ADD, "a b", "a b");
    check_names("diff --git i/x w/x\nold mode 100644\nnew mode 100755\n", PATCH_UPDATE, "x", "x");
    check_names("diff --git a/a/x b/b/y z\nrename from a/x\nrename to b/y z\n", PATCH_RENAME, "a/x",
                "b/y z");
    check_names("diff --git \"a/\\303\\251\\n\" \"b/\\303\\251\\n\"\ndeleted file mode 100644\n",
                PATCH_DELETE, "é\n", "é\n");
}

TEST(damaged_patches_are_refused)
{
    check_refusal("a\nb\nc\n", NAMES "@@ -1,3 +1,3 @@\n-a\n+A\nb\n-c\n+C\n",
                  "line 6 of the patch (\"b\")");
    check_refusal("a\nb\n", UPDATE("-a\nb\n"), "line 4 of the patch");
    check_refusal("a\n", "*** Begin Patch\n*** Update File: x\n-a\n", "cut short");
    check_refusal("a\n", "@@ -1 +1 @@\n-a\n", "needs \"--- a/PATH\"");
    check_refusal("a\n", "hello", "names no file");
    check_refusal("a\n", NAMES, "no hunk");
    check_refusal("a\n", "diff --git a/x b/x\nindex 1..2\nGIT binary patch\n", "binary");
    check_refusal("a\n", UPDATE("@@ def gone():\n-a\n"), "\"@@ def gone():\"");
    check_refusal(
        "if x:\n\treturn compute(y)\n", NAMES "@@\n-    return compute(y)\n",
        "hunk 1 of 1: its ' ' and '-' lines are not in the file. The nearest text is at line 2");
}

/* Each is copied to memory of its exact size, where the sanitizer sees a read past the end. */
TEST(mangled_patches_do_no_harm)
{
    static const char *const samples[] = {
        "diff --git \"a/\\303x\" \"b/\\303x\"\nnew mode 100755\n" NAMES
        "@@ -1,2 +1,2 @@\n-a\n+A\n b\n" NO_NEWLINE,
        UPDATE("*** Move to: y\n@@ a\n-b\n+\ufeffB\n*** End of File\n*** Add File: z\n+z\n"),
    };
    static const char noise[] = "\n\n\r\0-+ @\\\"*9";
    unsigned seed = 1, applied = 0;
    struct error err;

    for (size_t round = 0; round < 40000; round++) {
        const char *sample = samples[round % ARRAY_SIZE(samples)];
        size_t len = round % 3 ? strlen(sample) : 1 + (size_t)rand_r(&seed) % strlen(sample);
        AUTO_FREE char *bytes = memcpy(xmalloc(len), sample, len);
        AUTO_BUF struct buf out = {0};

        for (int i = rand_r(&seed) % 4; i; i--)
            bytes[(size_t)rand_r(&seed) % len] = noise[(size_t)rand_r(&seed) % (sizeof(noise) - 1)];
        applied += run("a\nb", SLICE(bytes, len), &out, &err) == 0;
    }
    assert_true(applied > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_and_numbers_may_be_wrong),
        cmocka_unit_test(a_doubled_byte_order_mark_matches_itself),
        cmocka_unit_test(a_file_of_only_a_byte_order_mark_has_one_line_or_none),
        cmocka_unit_test(numbers_choose_between_equal_places),
        cmocka_unit_test(prose_around_a_diff_is_skipped),
        cmocka_unit_test(endings_and_marks_are_kept),
        cmocka_unit_test(the_envelope_form),
        cmocka_unit_test(names_as_tools_write_them),
        cmocka_unit_test(damaged_patches_are_refused),
        cmocka_unit_test(mangled_patches_do_no_harm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
