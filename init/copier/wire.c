#include "init/copier/wire.h"

#include "lib/base/fs.h"

#include <sys/socket.h>

#define END_OF_ENTRIES PARTS

struct header {
    int64_t size, seconds;
    uint64_t device;
    uint32_t part, mode, uid, gid, nanoseconds, is_hard_link;
    uint32_t path_len, link_len, attributes_len, unused;
};

struct chunk_header {
    int64_t offset;
    uint64_t len;
};

union descriptor_message {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

struct receiver {
    int socket;
    bool has_chunks_left;
    char path[ENTRY_PATH_MAX + 1], link[ENTRY_PATH_MAX + 1];
    char attributes[ENTRY_ATTRIBUTES_MAX], data[ENTRY_CHUNK_MAX];
};

static int fail(struct error *err)
{
    return error_set(err, EPIPE, "the copier's other process has ended");
}

int wire_read_exact(int fd, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, (char *)data + done, size - done));

        if (n <= 0)
            return n < 0 ? -errno : -EPIPE;
        done += (size_t)n;
    }
    return 0;
}

/* The descriptor goes with the first byte. */
static int send_with(int socket, struct slice bytes, int fd)
{
    union descriptor_message control = {.header = {CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)bytes.data, bytes.len},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};

    memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    ssize_t sent = fd < 0 ? 0 : sendmsg(socket, &message, 0);
    return sent < 0 ? -errno : fd_write_all(socket, slice_skip(bytes, (size_t)sent));
}

static int send_chunk(int socket, struct chunk chunk, struct error *err)
{
    do {
        struct slice piece = slice_head(chunk.data, ENTRY_CHUNK_MAX);
        struct chunk_header header = {chunk.offset, piece.len};

        if (fd_write_all(socket, SLICE(&header, sizeof(header))) < 0 ||
            fd_write_all(socket, piece) < 0)
            return fail(err);
        chunk =
            (struct chunk){chunk.offset + (int64_t)piece.len, slice_skip(chunk.data, piece.len)};
    } while (chunk.data.len);
    return 0;
}

static int send_entry(struct sink *sink, const struct file_entry *entry, struct error *err)
{
    int socket = CONTAINER_OF(sink, struct wire, sink)->socket;
    struct slice path = slice_of(entry->path), link = slice_of(entry->link);
    struct header header = {.size = entry->size,
                            .seconds = entry->modified.tv_sec,
                            .device = entry->device,
                            .part = entry->part,
                            .mode = entry->mode,
                            .uid = entry->uid,
                            .gid = entry->gid,
                            .nanoseconds = (uint32_t)entry->modified.tv_nsec,
                            .is_hard_link = entry->is_hard_link,
                            .path_len = (uint32_t)path.len,
                            .link_len = (uint32_t)link.len,
                            .attributes_len = (uint32_t)entry->attributes.len};
    AUTO_BUF struct buf bytes = {0};

    buf_append(&bytes, SLICE(&header, sizeof(header)));
    buf_append(&bytes, path);
    buf_append(&bytes, link);
    buf_append(&bytes, entry->attributes);
    if (send_with(socket, buf_slice(&bytes), entry->fd) < 0)
        return fail(err);

    int r = 0;
    for (bool more = entry_has_content(entry) && entry->fd < 0; more;) {
        struct chunk chunk = {0};

        r = entry->read(entry->context, &chunk, err) ?: send_chunk(socket, chunk, err);
        more = r == 0 && chunk.data.len;
    }
    return r;
}

struct wire wire_on(int socket)
{
    return (struct wire){{send_entry}, socket};
}

int wire_finish(struct wire *wire, struct error *err)
{
    struct header end = {.part = END_OF_ENTRIES};

    return fd_write_all(wire->socket, SLICE(&end, sizeof(end))) < 0 ? fail(err) : 0;
}

/* With no `fd`, the kernel closes any descriptor that was sent. */
static int receive_header(int socket, struct header *header, int *fd)
{
    union descriptor_message control;
    struct msghdr message = {.msg_iov = &(struct iovec){header, sizeof(*header)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = fd ? sizeof(control) : 0};

    ssize_t n = recvmsg(socket, &message, 0);
    if (n <= 0 || (message.msg_flags & MSG_CTRUNC))
        return -EPIPE;
    if (fd && CMSG_FIRSTHDR(&message))
        memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
    return wire_read_exact(socket, (char *)header + n, sizeof(*header) - (size_t)n);
}

static bool receive_text(int socket, char text[ENTRY_PATH_MAX + 1], size_t len)
{
    if (len > ENTRY_PATH_MAX || wire_read_exact(socket, text, len) < 0)
        return false;
    text[len] = '\0';
    return strlen(text) == len;
}

static int receive_chunk(void *context, struct chunk *chunk, struct error *err)
{
    struct receiver *receiver = context;
    struct chunk_header header;

    if (wire_read_exact(receiver->socket, &header, sizeof(header)) < 0 ||
        header.len > sizeof(receiver->data) ||
        wire_read_exact(receiver->socket, receiver->data, header.len) < 0)
        return fail(err);
    *chunk = (struct chunk){header.offset, SLICE(receiver->data, header.len)};
    receiver->has_chunks_left = header.len > 0;
    return 0;
}

static int receive_entry(struct receiver *receiver, const struct header *header, int fd,
                         struct sink *sink, struct error *err)
{
    if (header->part >= PARTS || header->size < 0 ||
        header->attributes_len > sizeof(receiver->attributes) ||
        !receive_text(receiver->socket, receiver->path, header->path_len) ||
        !receive_text(receiver->socket, receiver->link, header->link_len) ||
        wire_read_exact(receiver->socket, receiver->attributes, header->attributes_len) < 0)
        return fail(err);

    const struct file_entry entry = {.part = header->part,
                                     .path = receiver->path,
                                     .link = receiver->link,
                                     .is_hard_link = header->is_hard_link,
                                     .mode = header->mode,
                                     .uid = header->uid,
                                     .gid = header->gid,
                                     .device = header->device,
                                     .size = header->size,
                                     .modified = {header->seconds, header->nanoseconds},
                                     .attributes =
                                         SLICE(receiver->attributes, header->attributes_len),
                                     .fd = fd,
                                     .read = receive_chunk,
                                     .context = receiver};
    receiver->has_chunks_left = entry_has_content(&entry) && fd < 0;

    int r = sink->add(sink, &entry, err);
    while (r == 0 && receiver->has_chunks_left)
        r = receive_chunk(receiver, &(struct chunk){0}, err);
    return r;
}

int wire_read_entries(struct wire *wire, bool takes_descriptors, struct sink *sink,
                      struct error *err)
{
    AUTO_FREE struct receiver *receiver = NEW(struct receiver);
    int r = 0;

    receiver->socket = wire->socket;
    while (r == 0) {
        AUTO_CLOSE int fd = -1;
        struct header header;

        if (receive_header(wire->socket, &header, takes_descriptors ? &fd : NULL) < 0)
            return fail(err);
        if (header.part == END_OF_ENTRIES)
            break;
        r = receive_entry(receiver, &header, fd, sink, err);
    }
    return r;
}
