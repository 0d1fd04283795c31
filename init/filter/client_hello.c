#include "init/filter/client_hello.h"

#define HELLO_MAX (32 * KIB)
#define RECORDS_MAX (64 * KIB)
#define RECORD_HEADER_BYTES 5
#define MESSAGE_HEADER_BYTES 4
#define VERSION_AND_RANDOM_BYTES 34

#define RECORD_HANDSHAKE 22
#define VERSION_MAJOR 3
#define MESSAGE_CLIENT_HELLO 1
#define EXTENSION_SERVER_NAME 0
#define EXTENSION_PROTOCOLS 16
#define NAME_OF_HOST 0

/* These take from the front of *rest, and are false if it is too short. */
static bool take_number(struct slice *rest, size_t bytes, size_t *number)
{
    if (rest->len < bytes)
        return false;
    *number = 0;
    for (size_t i = 0; i < bytes; i++)
        *number = *number << 8 | (uint8_t)rest->data[i];
    *rest = slice_skip(*rest, bytes);
    return true;
}

static bool take_vector(struct slice *rest, size_t length_bytes, struct slice *vector)
{
    size_t len;

    if (!take_number(rest, length_bytes, &len) || rest->len < len)
        return false;
    *vector = slice_head(*rest, len);
    *rest = slice_skip(*rest, len);
    return true;
}

static bool parse_server_name(struct slice extension, char name[DNS_NAME_SIZE])
{
    struct slice list, host;
    size_t kind;

    return take_vector(&extension, 2, &list) && !extension.len && take_number(&list, 1, &kind) &&
           kind == NAME_OF_HOST && take_vector(&list, 2, &host) && !list.len &&
           dns_name_parse(host, name);
}

static bool lists_http1(struct slice extension)
{
    struct slice list = SLICE_NONE, protocol;

    for (take_vector(&extension, 2, &list); take_vector(&list, 1, &protocol);)
        if (slice_starts_with(protocol, "http/1."))
            return true;
    return false;
}

static bool parse_hello(struct slice body, struct client_hello *hello)
{
    struct slice session, ciphers, compressions, extensions = SLICE_NONE, extension;
    size_t kind;

    body = slice_skip(body, VERSION_AND_RANDOM_BYTES);
    if (!take_vector(&body, 1, &session) || !take_vector(&body, 2, &ciphers) ||
        !take_vector(&body, 1, &compressions) ||
        (body.len && (!take_vector(&body, 2, &extensions) || body.len)))
        return false;
    for (*hello = (struct client_hello){0}; extensions.len;) {
        if (!take_number(&extensions, 2, &kind) || !take_vector(&extensions, 2, &extension))
            return false;
        if (kind == EXTENSION_SERVER_NAME &&
            (*hello->name || !parse_server_name(extension, hello->name)))
            return false;
        if (kind == EXTENSION_PROTOCOLS)
            hello->lacks_http1 = !lists_http1(extension);
    }
    return true;
}

bool client_hello_begins(struct slice bytes)
{
    return bytes.data[0] == RECORD_HANDSHAKE && (bytes.len < 2 || bytes.data[1] == VERSION_MAJOR);
}

static int read_record(struct stream *client, struct buf *records, struct buf *message)
{
    char header[RECORD_HEADER_BYTES];

    int r = stream_read_exact(client, header, sizeof(header));
    if (r <= 0)
        return r ?: -EPIPE;
    size_t len = (size_t)((uint8_t)header[3] << 8 | (uint8_t)header[4]);
    char *fragment = len ? buf_reserve(message, len) : NULL;
    if (!fragment || !client_hello_begins(SLICE(header, sizeof(header))) ||
        records->len > RECORDS_MAX)
        return -EBADMSG;
    if ((r = stream_read_exact(client, fragment, len)) <= 0)
        return r ?: -EPIPE;
    buf_commit(message, len);
    buf_append(records, SLICE(header, sizeof(header)));
    return buf_append(records, SLICE(fragment, len));
}

int client_hello_read(struct stream *client, struct buf *records, struct client_hello *hello)
{
    AUTO_BUF struct buf message = BUF_LIMITED(HELLO_MAX);

    for (;;) {
        int r = read_record(client, records, &message);
        if (r < 0)
            return r;

        struct slice rest = slice_skip(buf_slice(&message), 1), body;
        if (message.data[0] != MESSAGE_CLIENT_HELLO)
            return -EBADMSG;
        if (take_vector(&rest, MESSAGE_HEADER_BYTES - 1, &body))
            return !rest.len && parse_hello(body, hello) ? 0 : -EBADMSG;
    }
}
