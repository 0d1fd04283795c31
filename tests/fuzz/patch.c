/* Patches and edits. The fields are a file and a patch, or a file and the old and the new text. */
#include "agent/files/patch.h"
#include "agent/files/edit.h"
#include "agent/files/text.h"
#include "lib/base/utf8.h"
#include "tests/fuzz/support/fuzz.h"

/* Applies the changes for each file that the patch names to `text`, and joins the results. */
static int apply(struct slice patch_text, struct slice text, struct buf *out)
{
    CLEANUP(patch_release) struct patch patch = {0};
    struct patch_notes notes = {"file", .count = 0};
    struct error err = {""};

    int r = patch_parse(patch_text, &patch, &err);
    for (size_t i = 0; r == 0 && i < patch.count; i++) {
        size_t start = out->len;

        ensure(patch.files[i].old_path && patch.files[i].new_path);
        if (patch.files[i].binary.lines.len) {
            AUTO_BUF struct buf bytes = BUF_LIMITED(MIB);

            patch_apply_binary(&patch.files[i], text, &bytes, &err);
        }
        r = patch_apply(&patch.files[i], text, out, &notes, &err);
        if (r == 0 && !patch.files[i].hunk_count)
            ensure(slice_equal(slice_skip(buf_slice(out), start), text));
    }
    ensure(r == 0 || *err.message);
    buf_free(&notes.words);
    return r;
}

static void line_endings_do_not_matter(struct slice text, struct slice patch)
{
    AUTO_BUF struct buf plain = {0}, by_crlf = {0}, of_crlf = {0};

    int r = apply(patch, text, &plain);
    if (fuzz_has_any(text, "\r") || fuzz_has_any(patch, "\r") || !slice_ends_with(patch, "\n"))
        return;
    ensure(apply(fuzz_replace(patch, "\n", "\r\n"), text, &by_crlf) == r);
    ensure(slice_equal(buf_slice(&by_crlf), buf_slice(&plain)));

    /* A program's diff that fits exactly is taken at its word, endings included. */
    if (fuzz_has_any(patch, "\t") || memmem(patch.data, patch.len, "index ", strlen("index ")))
        return;
    ensure(apply(patch, fuzz_replace(text, "\n", "\r\n"), &of_crlf) == r);
    ensure(slice_equal(fuzz_replace(buf_slice(&of_crlf), "\r\n", "\n"), buf_slice(&plain)));
}

/* A patch keeps a byte order mark at the start, where an edit is free to put a line before it. */
static bool moves_the_mark(struct slice before, struct slice after)
{
    return slice_starts_with(before, UTF8_BOM) &&
           memmem(after.data, after.len, "\n" UTF8_BOM, strlen("\n" UTF8_BOM));
}

/* What file_edit shows must be a patch that file_apply_patch turns into the same change. */
static void diff_repeats_edit(const struct edit *edit, struct slice before, struct slice after)
{
    AUTO_BUF struct buf diff = {0}, patched = {0};

    buf_puts(&diff, "--- a/file\n+++ b/file\n");
    if (!edit_diff(edit, before, after, &diff) || slice_equal(before, after) ||
        fuzz_has_any(before, "\r") || fuzz_has_any(after, "\r") || moves_the_mark(before, after))
        return;
    ensure(apply(fuzz_copy(buf_slice(&diff)), before, &patched) == 0);
    ensure(slice_equal(buf_slice(&patched), after));
}

static void check_edit(struct slice text, struct slice old_text, struct slice new_text)
{
    struct edit edit = {old_text, new_text, .replace_all = text.len % 2};
    AUTO_BUF struct buf out = {0}, of_crlf = {0};
    struct error err;

    if (edit_apply(&edit, text, &out, &err) < 0)
        return;
    diff_repeats_edit(&edit, text, buf_slice(&out));
    if (!utf8_is_text(old_text) || !utf8_is_text(new_text) || fuzz_has_any(text, "\r") ||
        fuzz_has_any(old_text, "\r") || fuzz_has_any(new_text, "\r"))
        return;

    struct slice expected = fuzz_replace(text, fuzz_string(old_text), fuzz_string(new_text));
    ensure(slice_equal(buf_slice(&out), expected));
    ensure(edit_apply(&edit, fuzz_replace(text, "\n", "\r\n"), &of_crlf, &err) == 0);
    ensure(!fuzz_has_any(text, "\n") ||
           slice_equal(buf_slice(&of_crlf), fuzz_replace(expected, "\n", "\r\n")));
}

void fuzz(struct slice input)
{
    struct slice text = fuzz_take_field(&input), second = fuzz_take_field(&input);

    if (input.len)
        check_edit(text, second, fuzz_take_field(&input));
    else
        line_endings_do_not_matter(text, second);
}
