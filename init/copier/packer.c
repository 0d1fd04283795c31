#include "init/copier/attributes.h"
#include "init/copier/frames.h"
#include "init/copier/logins.h"
#include "init/copier/omissions.h"
#include "init/copier/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <search.h>
#include <zlib.h>

#define TAR_RECORD_SIZE 512
#define MARGIN (2 * LOGINS_ADDRESS_MAX)
#define NAMED_KEYS_BYTES_MAX KIB /* they share a frame with the omissions */

DEFINE_AUTO(struct archive_entry *, archive_entry_free)

struct extent {
    int64_t start, end;
};

struct packer {
    struct sink sink;
    struct archive *tar;
    locale_t utf8;
    bool keeps_logins;
    cJSON *keys; /* the first of those in /workspace */
    size_t keys_bytes;
    int64_t keys_count;
    void *omitted;        /* the names of the files left out, for tsearch */
    char *omitted_folder; /* and that of the latest folder */
    uint32_t sum;
    int64_t written; /* of the current file, holes included */
    char data[MARGIN + ENTRY_CHUNK_MAX + MARGIN], zeros[ENTRY_CHUNK_MAX];
};

uint32_t tar_sum_bytes(uint32_t sum, struct slice bytes)
{
    return bytes.len ? (uint32_t)crc32_z(sum, (const Bytef *)bytes.data, bytes.len) : sum;
}

uint32_t tar_sum_entry(uint32_t sum, const struct file_entry *entry)
{
    return tar_sum_bytes(tar_sum_bytes(sum, slice_of(entry->path)), slice_of(entry->link));
}

static char *name_in_tar(enum part part, const char *path)
{
    return xasprintf("%s%s%s", part_names[part], *path ? "/" : "", path);
}

static int fail(const struct packer *packer, struct error *err)
{
    return error_set(err, EIO, "cannot write the archive: %s",
                     archive_error_string(packer->tar) ?: "libarchive failed");
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

/* Another name of a file that was left out is left out too. */
static bool leaves_out(struct packer *packer, const struct file_entry *entry)
{
    AUTO_FREE char *name = name_in_tar(entry->part, entry->path);
    AUTO_FREE char *first = entry->is_hard_link ? name_in_tar(entry->part, entry->link) : NULL;
    bool is_login =
        !packer->keeps_logins &&
        (logins_match(entry) || (first && tfind(first, &packer->omitted, compare_names)));

    if (!is_login && !entry_is_device(entry))
        return false;
    if (is_login ? !packer->omitted_folder || !skip_folder(name, packer->omitted_folder)
                 : entry->part != PART_IMAGE) {
        omissions_add(entry, is_login ? COPIER_LOGIN : "a device node");
        packer->omitted_folder = name;
    }
    tsearch(TAKE_PTR(name), &packer->omitted, compare_names);
    return true;
}

static void note_key(struct packer *packer, const struct file_entry *entry)
{
    AUTO_FREE char *path = xasprintf(ENTRY_FORMAT, ENTRY_ARG(entry));

    packer->keys_count++;
    packer->keys_bytes += strlen(path);
    if (packer->keys_bytes <= NAMED_KEYS_BYTES_MAX)
        json_append_string(packer->keys, path);
}

/* pax has names in UTF-8. Only in such a locale does libarchive take them as they are. */
static int write_header(struct packer *packer, struct archive_entry *header, struct error *err)
{
    locale_t usual = uselocale(packer->utf8);
    int r = archive_write_header(packer->tar, header);

    uselocale(usual);
    packer->written = 0;
    return r < ARCHIVE_WARN ? fail(packer, err) : 0;
}

static int write_data(struct packer *packer, struct slice data, struct error *err)
{
    packer->written += (int64_t)data.len;
    return archive_write_data(packer->tar, data.data, data.len) < 0 ? fail(packer, err) : 0;
}

/* libarchive must be given a hole's zeros too, and drops them. */
static int skip_to(struct packer *packer, int64_t offset, bool is_hole, struct error *err)
{
    int r = 0;

    while (r == 0 && packer->written < offset) {
        struct slice zeros = slice_head(SLICE(packer->zeros, sizeof(packer->zeros)),
                                        (size_t)(offset - packer->written));

        packer->sum = is_hole ? packer->sum : tar_sum_bytes(packer->sum, zeros);
        r = write_data(packer, zeros, err);
    }
    return r;
}

/* Returns as pread does. An address may begin before the piece, or end after it. */
static ssize_t read_piece(struct packer *packer, const struct file_entry *entry, size_t len,
                          struct slice *piece)
{
    size_t margin = logins_may_name_proxy(entry) ? MARGIN : 0;
    size_t before = MIN(margin, (size_t)packer->written);

    ssize_t n =
        pread(entry->fd, packer->data, before + len + margin, packer->written - (off_t)before);
    if (n > 0 && margin)
        logins_mask_proxies(packer->data, (size_t)n);
    *piece = slice_between(SLICE(packer->data, (size_t)MAX(n, 0)), before, before + len);
    return n < 0 ? n : (ssize_t)piece->len;
}

/* A file that has shrunk meanwhile is filled up with zeros. */
static int write_extent(struct packer *packer, const struct file_entry *entry, struct extent extent,
                        struct error *err)
{
    int r = skip_to(packer, extent.start, true, err);

    for (ssize_t n = 1; r == 0 && n > 0 && packer->written < extent.end;) {
        size_t len = MIN(ENTRY_CHUNK_MAX, (size_t)(extent.end - packer->written));
        struct slice piece;

        if ((n = read_piece(packer, entry, len, &piece)) < 0)
            return error_errno(err, "cannot read " ENTRY_FORMAT, ENTRY_ARG(entry));
        packer->sum = tar_sum_bytes(packer->sum, piece);
        r = write_data(packer, piece, err);
    }
    return r ?: skip_to(packer, extent.end, false, err);
}

static int write_file(struct packer *packer, const struct file_entry *entry,
                      struct archive_entry *header, struct error *err)
{
    AUTO_BUF struct buf extents = {0};
    struct extent extent = {0};

    while (entry_next_extent(entry, &extent.start, &extent.end)) {
        buf_append(&extents, SLICE(&extent, sizeof(extent)));
        archive_entry_sparse_add_entry(header, extent.start, extent.end - extent.start);
    }
    if (extent.end < entry->size)
        archive_entry_sparse_add_entry(header, entry->size, 0);

    int r =
        buf_check(&extents, "the list of a file's holes", err) ?: write_header(packer, header, err);
    for (size_t at = 0; r == 0 && at < extents.len; at += sizeof(extent)) {
        memcpy(&extent, extents.data + at, sizeof(extent));
        r = write_extent(packer, entry, extent, err);
    }
    return r ?: skip_to(packer, entry->size, true, err);
}

static int write_chunks(struct packer *packer, const struct file_entry *entry, struct error *err)
{
    for (;;) {
        struct chunk chunk = {0};

        int r = entry->read(entry->context, &chunk, err);
        r = r ?: skip_to(packer, chunk.data.len ? chunk.offset : entry->size, false, err);
        if (r < 0 || !chunk.data.len || (r = write_data(packer, chunk.data, err)) < 0)
            return r;
        packer->sum = tar_sum_bytes(packer->sum, chunk.data);
    }
}

static struct archive_entry *describe(const struct file_entry *entry)
{
    struct archive_entry *header = archive_entry_new();
    AUTO_FREE char *name = name_in_tar(entry->part, entry->path);
    AUTO_FREE char *first = name_in_tar(entry->part, entry->link);
    struct slice rest = entry->attributes, value;

    archive_entry_copy_pathname(header, name);
    archive_entry_set_mode(header, entry->mode);
    archive_entry_set_uid(header, entry->uid);
    archive_entry_set_gid(header, entry->gid);
    archive_entry_set_size(header, entry_has_content(entry) ? entry->size : 0);
    archive_entry_set_mtime(header, entry->modified.tv_sec, entry->modified.tv_nsec);
    if (entry->is_hard_link)
        archive_entry_copy_hardlink(header, first);
    else if (S_ISLNK(entry->mode))
        archive_entry_copy_symlink(header, entry->link);
    for (const char *key; attributes_next(&rest, &key, &value);)
        archive_entry_xattr_add_entry(header, key, value.data, value.len);
    return header;
}

static int add(struct sink *sink, const struct file_entry *entry, struct error *err)
{
    struct packer *packer = CONTAINER_OF(sink, struct packer, sink);

    if (leaves_out(packer, entry))
        return 0;
    if (logins_is_project_key(entry))
        note_key(packer, entry);

    AUTO(archive_entry_free) struct archive_entry *header = describe(entry);
    packer->sum = tar_sum_entry(packer->sum, entry);
    if (entry->fd >= 0)
        return write_file(packer, entry, header, err);
    int r = write_header(packer, header, err);
    return r < 0 || !entry_has_content(entry) ? r : write_chunks(packer, entry, err);
}

static la_ssize_t send_data(UNUSED struct archive *tar, UNUSED void *context, const void *data,
                            size_t size)
{
    frames_write(COPIER_DATA, SLICE(data, size));
    return (la_ssize_t)size;
}

/* If libarchive refuses any of this, it refuses the first entry too. */
struct packer *packer_new(bool keeps_logins)
{
    struct packer *packer = NEW(struct packer);

    packer->sink.add = add;
    packer->keeps_logins = keeps_logins;
    packer->keys = cJSON_CreateArray();
    packer->utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    packer->tar = archive_write_new();
    archive_write_set_format_pax(packer->tar);
    archive_write_set_format_option(packer->tar, "pax", "xattrheader", "SCHILY"); /* as GNU tar */
    archive_write_set_bytes_per_block(packer->tar, (int)COPIER_FRAME_MAX);
    archive_write_set_bytes_in_last_block(packer->tar, TAR_RECORD_SIZE);
    archive_write_open(packer->tar, NULL, NULL, send_data, NULL);
    return packer;
}

struct sink *packer_sink(struct packer *packer)
{
    return &packer->sink;
}

int packer_finish(struct packer *packer, struct error *err)
{
    AUTO(archive_entry_free) struct archive_entry *header = archive_entry_new();
    AUTO_JSON cJSON *summary = omissions_take();
    AUTO_BUF struct buf text = {0};

    JSON_SET(summary, {"keys", TAKE_PTR(packer->keys)}, {"keysCount", json_int(packer->keys_count)},
             {"crc32", json_int(packer->sum)});
    json_print(&text, summary);
    archive_entry_copy_pathname(header, TAR_SUMMARY);
    archive_entry_set_mode(header, S_IFREG | 0644);
    archive_entry_set_mtime(header, wall_ms() / 1000, 0);
    archive_entry_set_size(header, (la_int64_t)text.len);
    int r = write_header(packer, header, err) ?: write_data(packer, buf_slice(&text), err);
    if (r < 0 || archive_write_close(packer->tar) < 0)
        return r ?: fail(packer, err);
    frames_write(COPIER_RESULT, buf_slice(&text));
    return 0;
}
