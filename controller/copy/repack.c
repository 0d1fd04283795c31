#include "controller/copy/repack.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>

#define READ_BLOCK_SIZE (64 * KIB)

DEFINE_AUTO(struct archive *, archive_read_free)

static int fail(struct archive *archive, struct error *err)
{
    return error_set(err, EINVAL,
                     "cannot extract it (%s); zip, 7z and tar archives can be, and anything can be "
                     "imported without extract",
                     archive_error_string(archive) ?: "it is cut short");
}

static ssize_t read_content(void *archive, void *data, size_t size, struct error *err)
{
    la_ssize_t n = archive_read_data(archive, data, size);

    /* A hole at the end of a sparse file is not handed out. */
    if (n == 0 && (archive_format(archive) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR) {
        memset(data, 0, size);
        return (ssize_t)size;
    }
    return n <= 0 ? fail(archive, err) : n;
}

static int add_entry(struct packer *packer, struct archive *archive, struct archive_entry *header,
                     struct error *err)
{
    const char *hardlink = archive_entry_hardlink(header);
    struct packer_entry entry = {
        .name = archive_entry_pathname(header),
        .mode = archive_entry_mode(header) | (archive_entry_filetype(header) ? 0 : S_IFREG),
        .size = archive_entry_size(header),
        .modified = archive_entry_mtime(header),
        .symlink = archive_entry_symlink(header),
        .hardlink = hardlink,
        .read = read_content,
        .context = archive,
    };

    if (!entry.name || entry.size < 0)
        return fail(archive, err);
    if (archive_entry_is_encrypted(header))
        return error_set(err, EINVAL, "the archive has a password; import it without extract");
    return packer_add(packer, &entry, err);
}

static int repack(struct packer *packer, const char *path, struct error *err)
{
    AUTO(archive_read_free) struct archive *archive = archive_read_new();
    struct archive_entry *header;
    struct stat st;
    int status, r;

    if (!archive || stat(path, &st) < 0 || !S_ISREG(st.st_mode))
        return error_set(err, EINVAL, "only a file can be extracted; leave out extract");

    /* Not all filters: for some, libarchive would run a program on the host. */
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_zstd(archive);
    archive_read_support_format_tar(archive);
    archive_read_support_format_7zip(archive);
    /* Only a zip's central directory has sizes and modes that can be relied on. */
    archive_read_support_format_zip_seekable(archive);
    if (archive_read_open_filename(archive, path, READ_BLOCK_SIZE) != ARCHIVE_OK)
        return fail(archive, err);

    r = packer_add(packer, &(struct packer_entry){".", .mode = S_IFDIR | ACCESSPERMS}, err);
    while (r == 0 && (status = archive_read_next_header(archive, &header)) != ARCHIVE_EOF)
        r = status == ARCHIVE_OK || status == ARCHIVE_WARN ? add_entry(packer, archive, header, err)
                                                           : fail(archive, err);
    return r;
}

/* Libarchive converts names to the thread's locale, and loses those that the C locale lacks. */
int repack_archive(struct packer *packer, const char *path, struct error *err)
{
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
    locale_t previous = uselocale(utf8);

    int r = repack(packer, path, err);
    uselocale(previous);
    if (utf8)
        freelocale(utf8);
    return r;
}
