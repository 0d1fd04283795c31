/* The diffs of workspace_changes, which are of any two files that a workstation wrote. */
#include "controller/features/checkpoints/text_diff.h"
#include "agent/files/patch.h"
#include "lib/base/utf8.h"
#include "tests/fuzz/support/fuzz.h"

/* The agent's own patch reader, which shares no code with it, must arrive at the second text. */
void fuzz(struct slice input)
{
    struct slice before = fuzz_take_field(&input), after = input;
    AUTO_BUF struct buf diff = {0}, patched = {0};
    CLEANUP(patch_release) struct patch patch = {0};
    struct patch_notes notes = {.path = "f"};

    buf_puts(&diff, "diff --git a/f b/f\nindex 1234567..89abcde 100644\n--- a/f\n+++ b/f\n");
    size_t heading = diff.len;
    text_diff(fuzz_copy(before), fuzz_copy(after), &diff);
    ensure((diff.len == heading) == slice_equal(before, after));
    if (diff.len == heading || !utf8_is_text(before) || !utf8_is_text(after))
        return;

    ensure(patch_parse(buf_slice(&diff), &patch, IGNORE_ERROR) == 0 && patch.count == 1);
    ensure(patch_apply(patch.files, before, &patched, &notes, IGNORE_ERROR) == 0);
    ensure(slice_equal(buf_slice(&patched), after) && !notes.count);
    buf_free(&notes.words);
}
