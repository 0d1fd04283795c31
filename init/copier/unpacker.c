/*
 * This runs in the "C" locale, in which libarchive hands on a name's bytes. In another it would
 * normalize them.
 */
#include "init/copier/attributes.h"
#include "init/copier/frames.h"
#include "init/copier/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <ctype.h>

#define SUMMARY_MAX COPIER_FRAME_MAX

DEFINE_AUTO(struct archive *, archive_read_free)

struct unpacker {
    struct archive *tar;
    bool is_image, has_ended;
    uint32_t sum;
};

static int fail(const struct unpacker *unpacker, struct error *err)
{
    return error_set(err, EBADMSG, "%s is damaged or cut short: %s",
                     unpacker->is_image ? "the engine's copy of the image" : "the archive",
                     archive_error_string(unpacker->tar) ?: "it makes no sense");
}

static la_ssize_t receive_data(UNUSED struct archive *tar, void *context, const void **data)
{
    struct unpacker *unpacker = context;
    struct slice payload = unpacker->has_ended ? slice_of("") : frames_read(COPIER_DATA);

    unpacker->has_ended = !payload.len;
    *data = payload.data;
    return (la_ssize_t)payload.len;
}

static int read_chunk(void *context, struct chunk *chunk, struct error *err)
{
    struct unpacker *unpacker = context;
    const void *data = NULL;
    la_int64_t offset = 0;
    size_t len = 0;
    int r;

    do
        r = archive_read_data_block(unpacker->tar, &data, &len, &offset);
    while (r == ARCHIVE_OK && !len);
    if (r != ARCHIVE_OK && r != ARCHIVE_EOF)
        return fail(unpacker, err);
    *chunk = (struct chunk){offset, SLICE(data, r == ARCHIVE_OK ? len : 0)};
    unpacker->sum = tar_sum_bytes(unpacker->sum, chunk->data);
    return 0;
}

/* Returns a member's path in its part, for the caller to free; or NULL if it is in none. */
static char *find_path(const struct unpacker *unpacker, const char *name, enum part *part)
{
    struct slice path = slice_of(name), top = SLICE_NONE;

    slice_eat(&path, "./");
    path.len -= slice_ends_with(path, "/");
    *part = PART_IMAGE;
    if (!unpacker->is_image) {
        slice_split(&path, '/', &top);
        for (*part = 0; *part < PARTS && !slice_is(top, part_names[*part]);)
            ++*part;
    }
    if (*part == PARTS)
        return NULL;
    return path.len ? slice_to_string(path) : xstrdup("");
}

/* pax has %XX for some bytes of an attribute's name, which libarchive writes but does not read. */
static char *decode_name(const char *name)
{
    char *decoded = xstrdup(name), *out = decoded;

    for (const char *in = name; *in; in++) {
        bool is_escape =
            *in == '%' && isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2]);

        *out++ = (char)(is_escape ? strtol((char[]){in[1], in[2], '\0'}, NULL, 16) : *in);
        in += is_escape ? 2 : 0;
    }
    *out = '\0';
    return decoded;
}

static void read_attributes(struct archive_entry *header, struct buf *list)
{
    const char *name;
    const void *value;
    size_t len;

    archive_entry_xattr_reset(header);
    while (archive_entry_xattr_next(header, &name, &value, &len) == ARCHIVE_OK) {
        AUTO_FREE char *decoded = decode_name(name);

        attributes_append(list, decoded, SLICE(value, len));
    }
}

static uint32_t to_id(la_int64_t id)
{
    return (uint32_t)MIN((uint64_t)id, UINT32_MAX);
}

static int add_member(struct unpacker *unpacker, struct archive_entry *header, struct sink *sink,
                      struct error *err)
{
    const char *name = archive_entry_pathname(header) ?: "";
    const char *first_name = archive_entry_hardlink(header);
    AUTO_BUF struct buf attributes = BUF_LIMITED(ENTRY_ATTRIBUTES_MAX);
    enum part part, first_part = PARTS;
    AUTO_FREE char *path = find_path(unpacker, name, &part);
    AUTO_FREE char *first = first_name ? find_path(unpacker, first_name, &first_part) : NULL;
    const char *link = first ?: archive_entry_symlink(header) ?: "";

    if (!path)
        return error_set(err, EPERM, "%.300s is in no part of a workspace", name);
    if (first_name && (!first || first_part != part))
        return error_set(err, EPERM, "%.300s is a hard link that leads out of its part", name);
    read_attributes(header, &attributes);
    if (MAX(strlen(path), strlen(link)) > ENTRY_PATH_MAX)
        return error_set(err, ENAMETOOLONG, "%.300s has a path or link of over %zu bytes", name,
                         ENTRY_PATH_MAX);
    if (attributes.overflowed)
        return error_set(err, E2BIG, "%.300s has attributes of over %zu bytes", name,
                         ENTRY_ATTRIBUTES_MAX);
    if (archive_entry_size(header) < 0)
        return error_set(err, EFBIG, "%.300s is larger than any file can be", name);

    const struct file_entry entry = {
        .part = part,
        .path = path,
        .link = link,
        .is_hard_link = first,
        .mode =
            archive_entry_mode(header) | (first && !archive_entry_filetype(header) ? S_IFREG : 0U),
        .uid = to_id(archive_entry_uid(header)),
        .gid = to_id(archive_entry_gid(header)),
        .device = archive_entry_rdev(header),
        .size = archive_entry_size(header),
        .modified = {archive_entry_mtime(header), archive_entry_mtime_nsec(header)},
        .attributes = buf_slice(&attributes),
        .fd = -1,
        .read = read_chunk,
        .context = unpacker};
    unpacker->sum = tar_sum_entry(unpacker->sum, &entry);
    return sink->add(sink, &entry, err);
}

static int check_summary(const struct unpacker *unpacker, struct error *err)
{
    static char text[SUMMARY_MAX];
    AUTO_JSON cJSON *summary = NULL;

    la_ssize_t len = archive_read_data(unpacker->tar, text, sizeof(text));
    if (len < 0 || json_parse(SLICE(text, (size_t)len), &summary, err) < 0)
        return fail(unpacker, err);
    if (json_get_int(summary, "crc32", -1) != unpacker->sum)
        return error_set(err, EBADMSG,
                         "the archive is damaged, since its checksum is wrong; copy it again");
    return 0;
}

static int read_members(bool is_image, struct sink *sink, struct error *err)
{
    AUTO(archive_read_free) struct archive *tar = archive_read_new();
    struct unpacker unpacker = {tar, .is_image = is_image};
    struct archive_entry *header;

    if (archive_read_support_format_tar(tar) < 0 || archive_read_support_format_empty(tar) < 0 ||
        archive_read_open(tar, &unpacker, NULL, receive_data, NULL) < 0)
        return fail(&unpacker, err);
    for (int r; (r = archive_read_next_header(tar, &header)) != ARCHIVE_EOF;) {
        if (r != ARCHIVE_OK && r != ARCHIVE_WARN)
            return fail(&unpacker, err);
        if (!is_image && streq(archive_entry_pathname(header), TAR_SUMMARY))
            return check_summary(&unpacker, err);
        if ((r = add_member(&unpacker, header, sink, err)) < 0)
            return r;
    }
    return is_image ? 0
                    : error_set(err, EBADMSG,
                                "the archive is cut short, since it has no " TAR_SUMMARY
                                "; copy it again");
}

int unpacker_read_archive(struct sink *sink, struct error *err)
{
    return read_members(false, sink, err);
}

/* An engine's tar has no member for the root itself. */
int unpacker_read_image(struct sink *sink, struct error *err)
{
    const struct file_entry top = {PART_IMAGE, "", "", .mode = S_IFDIR | 0755, .fd = -1};

    return sink->add(sink, &top, err) ?: read_members(true, sink, err);
}
