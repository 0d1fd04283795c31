/* An archive's manifest, the attributes of its files, and the masking of a proxy's password. */
#include "controller/features/fork/manifest.h"
#include "init/copier/attributes.h"
#include "init/copier/logins.h"
#include "init/outer/ids.h"
#include "tests/fuzz/support/fuzz.h"

#include <stdio.h>

#define BLOCK 512
#define SIZE_AT 124
#define TYPE_AT 156

static int read_manifest(struct slice archive, struct manifest *manifest)
{
    AUTO_STREAM struct stream *stream = fuzz_stream(archive, fuzz_piece(archive), NULL);

    return manifest_read(stream, manifest, IGNORE_ERROR);
}

static void check_archive(struct slice archive)
{
    AUTO_MANIFEST struct manifest read = {0}, again = {0};
    AUTO_BUF struct buf written = {0};

    if (read_manifest(archive, &read) < 0)
        return;
    ensure(read.profile != PROFILE_PRIVILEGED && read.memory > 0 && read.millicpus > 0);
    const char *const words[] = {read.name, read.architecture, read.image, read.storage_driver};
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        ensure(!fuzz_has_any(slice_of(words[i]), " \n\"'=?&%\x1b"));
    if (manifest_write(&read, &written, IGNORE_ERROR) < 0)
        return;
    ensure(written.len % BLOCK == 0 && read_manifest(buf_slice(&written), &again) == 0);
    ensure(streq(again.name, read.name) && streq(again.image, read.image));
    ensure(again.profile == read.profile && again.network == read.network);
    ensure(again.has_system == read.has_system && again.has_image == read.has_image);
    ensure(fuzz_same_tree(again.image_ids, read.image_ids));
}

/* The input is taken both for an archive and for the text of its manifest. */
static void check_manifest(struct slice input)
{
    char header[BLOCK] = "manifest.json", padding[BLOCK] = "";
    AUTO_BUF struct buf archive = {0};

    snprintf(header + SIZE_AT, BLOCK - SIZE_AT, "%011zo", input.len);
    header[TYPE_AT] = '0';
    buf_append(&archive, SLICE(header, BLOCK));
    buf_append(&archive, input);
    buf_append(&archive, SLICE(padding, BLOCK));
    check_archive(buf_slice(&archive));
    check_archive(input);
}

static void check_written(enum part part, const char *name, struct slice value)
{
    uint32_t root = 0;

    if (skip_prefix(name, "trusted.")) {
        ensure(part == PART_SYSTEM && !streq(name, "trusted.overlay.origin"));
        ensure(!slice_contains(value, "/../") && !slice_ends_with(value, "/..") &&
               !slice_starts_with(value, "../") && !slice_is(value, ".."));
    } else if (skip_prefix(name, "security.")) {
        ensure(streq(name, "security.capability"));
        memcpy(&root, value.data + 20, value.len - 20);
        ensure((part >= PART_SYSTEM) == (root >= IDS_FIRST) && root < IDS_FIRST + IDS_COUNT);
    } else {
        ensure(skip_prefix(name, "user.") || skip_prefix(name, "system.posix_acl_"));
    }
}

static void check_attribute(const char *name, struct slice value)
{
    for (enum part part = 0; part < PARTS; part++) {
        AUTO_BUF struct buf converted = {0};
        bool is_kept = attributes_convert(&converted, part, TO_DISK, name, value);
        struct slice list = buf_slice(&converted), written;
        const char *written_name;

        ensure(attributes_next(&list, &written_name, &written) == is_kept && !list.len);
        if (is_kept)
            check_written(part, written_name, written);
    }
}

static void check_masking(struct slice input)
{
    AUTO_FREE char *text = xmalloc(input.len + 1);

    if (!input.data)
        return;
    memcpy(text, input.data, input.len);
    logins_mask_proxies(text, input.len);
    for (size_t i = 0; i < input.len; i++)
        ensure(text[i] == input.data[i] || (text[i] == 'x' && input.data[i] != '"'));
}

void fuzz(struct slice input)
{
    struct slice rest = input, value;
    const char *name = fuzz_string(fuzz_take_field(&rest));

    fuzz_in_fiber(check_manifest, input);
    check_attribute(name, fuzz_copy(rest));
    for (rest = input; attributes_next(&rest, &name, &value);)
        check_attribute(name, value);
    check_masking(input);
}
