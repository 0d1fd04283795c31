#include "lib/archive/packer.h"

#include "lib/base/tree.h"
#include "lib/base/units.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <limits.h>

struct packer {
    const struct transfer_source *source;
    struct transfer_report *report;
    struct archive *tar;
    struct archive_entry *header;
    int64_t bytes, entries;

    struct thread_pipe *pipe;
    char *block; /* being filled, or NULL */
    size_t filled;
};

struct open_file {
    int fd;
    const char *name;
};

static void send_block(struct packer *packer)
{
    packer->block = NULL;
    thread_pipe_send(packer->pipe, TAKE_VALUE(packer->filled, 0));
}

static la_ssize_t write_out(UNUSED struct archive *tar, void *context, const void *data,
                            size_t size)
{
    struct packer *packer = context;

    if (!packer->block && thread_pipe_claim(packer->pipe, &packer->block) < 0)
        return -1;
    size = MIN(size, THREAD_PIPE_BLOCK_SIZE - packer->filled);
    if (data != packer->block + packer->filled)
        memcpy(packer->block + packer->filled, data, size);
    packer->filled += size;
    if (packer->filled == THREAD_PIPE_BLOCK_SIZE)
        send_block(packer);
    return (la_ssize_t)size;
}

static int fail_tar(struct packer *packer, const char *name, struct error *err)
{
    if (packer->pipe->stopped)
        return error_set(err, EPIPE, "the copy was stopped");
    return error_set(err, EIO, "cannot pack %s: %s", name,
                     archive_error_string(packer->tar) ?: "libarchive failed");
}

/* An item that is nothing but what was left out has failed. */
static int skip(struct packer *packer, const char *name, const char *reason, struct error *err)
{
    if (streq(name, "."))
        return error_set(err, EINVAL, "cannot copy %s: %s", packer->source->path, reason);
    transfer_report_skip(packer->report, slice_of(name), reason);
    return packer->pipe->stopped ? fail_tar(packer, name, err) : 0;
}

static int skip_too_large(struct packer *packer, const struct packer_entry *entry,
                          struct error *err)
{
    char size[UNITS_TEXT_SIZE], limit[UNITS_TEXT_SIZE];
    AUTO_FREE char *reason = xasprintf(
        "its %s would pass BERTH_MAX_TRANSFER (%s); berth cp has no limit",
        units_format_size(entry->size, size), units_format_size(packer->source->max_bytes, limit));

    return skip(packer, entry->name, reason, err);
}

static int copy_content(struct packer *packer, const struct packer_entry *entry, int64_t left,
                        struct error *err)
{
    while (left) {
        if (!packer->block && thread_pipe_claim(packer->pipe, &packer->block) < 0)
            return fail_tar(packer, entry->name, err);

        /* It is read to where write_out would put it, which libarchive passes it straight to. */
        char *place = packer->block + packer->filled;
        size_t size = MIN((size_t)left, THREAD_PIPE_BLOCK_SIZE - packer->filled);
        ssize_t n = entry->read(entry->context, place, size, err);

        if (n <= 0)
            return (int)n
                       ?: error_set(err, EIO, "%s shrank while it was being copied", entry->name);
        if (archive_write_data(packer->tar, place, (size_t)n) != n)
            return fail_tar(packer, entry->name, err);
        left -= n;
    }
    return 0;
}

int packer_add(struct packer *packer, const struct packer_entry *entry, struct error *err)
{
    int64_t limit = packer->source->max_bytes;
    int64_t size = S_ISREG(entry->mode) && !entry->hardlink ? entry->size : 0;
    struct archive_entry *header = archive_entry_clear(packer->header);

    if (!S_ISREG(entry->mode) && !S_ISDIR(entry->mode) && !S_ISLNK(entry->mode))
        return skip(packer, entry->name, "it is a device, FIFO or socket", err);
    if (limit && size > limit - packer->bytes)
        return skip_too_large(packer, entry, err);
    if (limit && ++packer->entries > TRANSFER_ENTRIES_MAX)
        return error_set(err, E2BIG, "there are over %d files; pack them first, or use berth cp",
                         TRANSFER_ENTRIES_MAX);

    archive_entry_copy_pathname(header, entry->name);
    archive_entry_set_mode(header, entry->mode);
    archive_entry_set_size(header, size);
    archive_entry_set_mtime(header, entry->modified, 0);
    if (entry->hardlink)
        archive_entry_copy_hardlink(header, entry->hardlink);
    else if (entry->symlink)
        archive_entry_copy_symlink(header, entry->symlink);
    if (archive_write_header(packer->tar, header) < ARCHIVE_WARN)
        return fail_tar(packer, entry->name, err);
    packer->bytes += size;
    return copy_content(packer, entry, size, err);
}

static ssize_t read_file(void *context, void *data, size_t size, struct error *err)
{
    const struct open_file *file = context;
    ssize_t n = TEMP_FAILURE_RETRY(read(file->fd, data, size));

    return n < 0 ? error_errno(err, "cannot read %s", file->name) : n;
}

static int add_tree(struct packer *packer, int folder, const char *base, const char *name,
                    int depth, struct error *err);

/* Takes the descriptor. */
static int add_children(struct packer *packer, int *fd, const char *name, int depth,
                        struct error *err)
{
    AUTO(closedir) DIR *dir = fdopendir(*fd);
    int r = 0;

    if (!dir)
        return error_errno(err, "cannot list %s", name);
    *fd = -1;
    for (const char *child; r == 0 && (child = tree_next_name(dir));) {
        AUTO_FREE char *path = xasprintf("%s/%s", name, child);
        r = add_tree(packer, dirfd(dir), child, path, depth + 1, err);
    }
    return r == 0 && errno ? error_errno(err, "cannot list %s", name) : r;
}

static int add_link(struct packer *packer, int folder, const char *base, struct packer_entry entry,
                    struct error *err)
{
    AUTO_FREE char *target = xcalloc(1, PATH_MAX);

    if (readlinkat(folder, base, target, PATH_MAX - 1) < 0)
        return skip(packer, entry.name, strerror(errno), err);
    entry.symlink = target;
    return packer_add(packer, &entry, err);
}

/* `base` is its name in `folder`, and `name` its name in the archive. */
static int add_tree(struct packer *packer, int folder, const char *base, const char *name,
                    int depth, struct error *err)
{
    struct stat st;

    if (depth >= TRANSFER_DEPTH_MAX)
        return skip(packer, name, "it is nested too deeply", err);
    if (fstatat(folder, base, &st, depth ? AT_SYMLINK_NOFOLLOW : 0) < 0)
        return skip(packer, name, strerror(errno), err);

    struct open_file file = {-1, name};
    struct packer_entry entry = {name,        st.st_mode,        st.st_size,
                                 st.st_mtime, .read = read_file, .context = &file};
    if (S_ISLNK(st.st_mode))
        return add_link(packer, folder, base, entry, err);
    if (!S_ISREG(st.st_mode) && !S_ISDIR(st.st_mode))
        return packer_add(packer, &entry, err);

    AUTO_CLOSE int fd = file.fd = openat(
        folder, base, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | (depth ? O_NOFOLLOW : 0));
    if (fd < 0)
        return skip(packer, name, strerror(errno), err);
    int r = packer_add(packer, &entry, err);
    return r < 0 || !S_ISDIR(st.st_mode) ? r : add_children(packer, &fd, name, depth, err);
}

static int walk(struct packer *packer, const char *path, struct error *err)
{
    return add_tree(packer, AT_FDCWD, path, ".", 0, err);
}

static int pack(struct packer *packer, struct error *err)
{
    const struct transfer_source *source = packer->source;

    /* GNU's format has names as plain bytes, where pax would convert them by the locale. */
    if (!packer->tar || !packer->header)
        return error_sys(err, ENOMEM, "cannot pack %s", source->path);
    if (archive_write_set_format_gnutar(packer->tar) < 0 ||
        archive_write_set_bytes_per_block(packer->tar, 0) < 0 ||
        archive_write_open(packer->tar, packer, NULL, write_out, NULL) < 0)
        return fail_tar(packer, source->path, err);

    int r = (source->produce ?: walk)(packer, source->path, err);
    if (r < 0)
        return r;
    if (archive_write_close(packer->tar) < 0)
        return fail_tar(packer, source->path, err);
    if (packer->block)
        send_block(packer);
    if (thread_pipe_claim(packer->pipe, &packer->block) < 0)
        return fail_tar(packer, source->path, err);
    send_block(packer);
    return 0;
}

int packer_run(const struct transfer_source *source, struct thread_pipe *pipe,
               struct transfer_report *report, struct error *err)
{
    struct packer packer = {source, report, archive_write_new(), archive_entry_new(), .pipe = pipe};

    /* Freeing pads an unfinished file with zeros, which must not arrive as if they were its own. */
    int r = pack(&packer, err);
    if (r < 0)
        thread_pipe_stop(pipe);
    archive_write_free(packer.tar);
    archive_entry_free(packer.header);
    return r;
}
