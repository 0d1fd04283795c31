/*
 * An archive's manifest, members and attributes; the same members on the copier's socket; and the
 * masking of a proxy's password.
 */
#include "controller/features/fork/manifest.h"
#include "init/copier/attributes.h"
#include "init/copier/frames.h"
#include "init/copier/logins.h"
#include "init/copier/omissions.h"
#include "init/copier/tar.h"
#include "init/copier/wire.h"
#include "init/copier/writer.h"
#include "init/outer/ids.h"
#include "lib/base/tree.h"
#include "tests/fuzz/support/fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

#define BLOCK 512
#define SIZE_AT 124
#define SUM_AT 148
#define TYPE_AT 156
#define MAGIC_AT 257
#define MEMBERS_BYTES_MAX (64 * KIB) /* fits in a socket */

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

/* These stand in for the copier's standard input and output. */
static struct slice unread;

struct slice frames_read(UNUSED enum copier_frame type)
{
    return TAKE_VALUE(unread, slice_of(""));
}

void frames_write(UNUSED enum copier_frame type, UNUSED struct slice payload)
{
}

void frames_tell_progress(UNUSED int64_t bytes)
{
}

/* A real writer, in a folder that is made for its first entry. */
struct site {
    struct sink sink;
    char *top, *storage, *outside;
    struct writer *writer;
};

static void check_path(const char *path)
{
    AUTO_FREE char *enclosed = xasprintf("/%s/", path);

    ensure(*path != '/' && !strstr(enclosed, "/../"));
}

/* Every symbolic link is made to lead to one empty folder, and every folder can be removed. */
static int write_entry(struct sink *sink, const struct file_entry *given, struct error *err)
{
    struct site *site = CONTAINER_OF(sink, struct site, sink);
    struct file_entry entry = *given;

    if (!site->writer) {
        site->top = xasprintf("%s/fuzz-archive-XXXXXX", getenv("TMPDIR") ?: "/tmp");
        ensure(mkdtemp(site->top));
        site->storage = xasprintf("%s/storage", site->top);
        site->outside = xasprintf("%s/outside", site->top);
        ensure(mkdir(site->outside, S_IRWXU) == 0);
        site->writer = writer_new(site->storage, "one", true, (struct space_limits){MIB, 0});
    }
    ensure(entry.part < PARTS && entry.size >= 0 && strlen(entry.path) <= ENTRY_PATH_MAX);
    entry.link = entry.is_hard_link ? entry.link : site->outside;
    entry.mode |= S_IRWXU;

    int r = site->writer->sink.add(&site->writer->sink, &entry, err);
    if (r == 0 && *entry.path && !entry_is_device(&entry)) {
        check_path(entry.path);
        check_path(entry.is_hard_link ? entry.link : "");
        ensure(site->writer->room.used <= (int64_t)MIB);
    }
    return r;
}

static void check_entries(int (*read_entries)(struct sink *, struct error *), struct slice bytes)
{
    struct site site = {.sink.add = write_entry};
    struct error err = {""};

    unread = bytes;
    ensure(read_entries(&site.sink, &err) == 0 || *err.message);
    if (!site.writer)
        return;
    writer_free(site.writer);
    cJSON_Delete(omissions_take());
    ensure(rmdir(site.outside) == 0 && tree_remove(AT_FDCWD, site.storage) == 0 &&
           rmdir(site.top) == 0);
    free(site.top);
    free(site.storage);
    free(site.outside);
}

/* As if the process that reads archives had been taken over. */
static int read_from_socket(struct sink *sink, struct error *err)
{
    int ends[2];

    ensure(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && fd_write_all(ends[0], unread) == 0);
    close(ends[0]);
    AUTO_CLOSE int socket = ends[1];
    struct wire wire = wire_on(socket);
    return wire_read_entries(&wire, false, sink, err);
}

/* Or no change to a header would get past libarchive. */
static struct slice with_right_sums(struct slice input)
{
    struct slice copy = fuzz_copy(input);

    for (size_t at = 0; at + BLOCK <= copy.len; at += BLOCK) {
        char *header = (char *)copy.data + at;
        unsigned sum = 0;

        if (!slice_starts_with(slice_skip(copy, at + MAGIC_AT), "ustar"))
            continue;
        memset(header + SUM_AT, ' ', TYPE_AT - SUM_AT);
        for (size_t i = 0; i < BLOCK; i++)
            sum += (uint8_t)header[i];
        snprintf(header + SUM_AT, TYPE_AT - SUM_AT, "%06o", sum);
    }
    return copy;
}

static void check_members(struct slice input)
{
    check_entries(input.len % 2 ? unpacker_read_image : unpacker_read_archive,
                  with_right_sums(input));
    check_entries(read_from_socket, input);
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
    check_members(slice_head(input, MEMBERS_BYTES_MAX));
}
