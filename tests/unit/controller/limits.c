/* What a workstation sends may have no end. Each reader must refuse it, and soon. */
#include "controller/features/folder/snapshot.h"
#include "controller/features/git/push_wire.h"
#include "init/filter/client_hello.h"
#include "init/filter/request.h"
#include "tests/unit/check.h"

#define READ_MAX (8 * MIB) /* which caps both memory and time */
#define ID "1111111111111111111111111111111111111111"
#define FIRST_REF "0073" ID " " ID " refs/heads/main\0push-options\n"

/* `start`, and then `repeated` for ever, with a new number in place of each "####". */
struct flood {
    struct slice start, repeated;
    int (*read)(struct stream *stream, struct error *err);
    int code;
    const char *words;

    struct stream stream;
    struct buf pending;
    size_t rounds, total;
    struct error err;
};

static ssize_t flood_read(struct stream *stream, void *data, size_t size)
{
    struct flood *flood = CONTAINER_OF(stream, struct flood, stream);

    if (!flood->pending.len) {
        AUTO_FREE char *number = xasprintf("%04zx", flood->rounds++);

        buf_append(&flood->pending, flood->repeated);
        char *place = memmem(flood->pending.data, flood->pending.len, "####", 4);
        if (place)
            memcpy(place, number, 4);
    }
    size = MIN(size, flood->pending.len);
    memcpy(data, flood->pending.data, size);
    buf_consume(&flood->pending, size);
    return (flood->total += size) > READ_MAX ? -ETIME : (ssize_t)size;
}

static void flood_close(struct stream *stream)
{
    buf_free(&CONTAINER_OF(stream, struct flood, stream)->pending);
}

static int pour(void *argument)
{
    static const struct stream_ops ops = {.read = flood_read, .close = flood_close};
    struct flood *flood = argument;
    AUTO_STREAM struct stream *stream = &flood->stream;

    stream->ops = &ops;
    buf_append(&flood->pending, flood->start);
    return flood->read(stream, &flood->err);
}

static void assert_refused(struct flood flood)
{
    assert_int_equal(fiber_main(pour, &flood), flood.code);
    assert_in_range(flood.total, 1, READ_MAX);
    assert_says(flood.err, flood.words);
}

#define REFUSED(reader, start, repeated, error, text)                                              \
    assert_refused((struct flood){start, repeated, reader, .code = -(error), .words = (text)})

static int read_push(struct stream *stream, struct error *err)
{
    CLEANUP(push_request_free) struct push_request request = {0};

    return push_wire_read_request(stream, &request, err);
}

TEST(a_push)
{
    REFUSED(read_push, BYTES(""), BYTES("0066" ID " " ID " refs/heads/####\n"), E2BIG,
            "at most 1000 refs");
    REFUSED(read_push, BYTES(FIRST_REF "0000"), BYTES("0008####"), EINVAL, "at most 32 options");
    REFUSED(read_push, BYTES(FIRST_REF "000003ed"), BYTES("x"), EINVAL, "at most 1000 bytes");
    REFUSED(read_push, BYTES("fff0"), BYTES("x"), EMSGSIZE, "too long");
    REFUSED(read_push, BYTES(""), BYTES("0034shallow " ID), EPROTO, "not git's protocol");
}

static int read_hello(struct stream *stream, UNUSED struct error *err)
{
    AUTO_BUF struct buf records = {0};

    return client_hello_read(stream, &records, &(struct client_hello){0});
}

TEST(a_tls_hello)
{
    const struct slice of_16_mib = BYTES("\x16\3\1\0\4\1\xff\xff\xff");

    REFUSED(read_hello, of_16_mib, BYTES("\x16\3\1\0\1x"), EBADMSG, "");
    REFUSED(read_hello, of_16_mib, BYTES("\x16\3\1\0\x28" ID), EBADMSG, "");
}

static int read_request(struct stream *stream, UNUSED struct error *err)
{
    AUTO_REQUEST struct plain_request request = {0};
    AUTO_BUF struct buf framing = {0};

    int r = plain_request_read(stream, &request);
    return r < 0 ? r : plain_request_next_piece(stream, &request, &framing, &(int64_t){0});
}

TEST(a_plain_request)
{
    REFUSED(read_request, BYTES("GET /"), BYTES(ID), EBADMSG, "");
    REFUSED(read_request, BYTES("GET / HTTP/1.1\r\n"), BYTES("A: b\r\n"), EBADMSG, "");
    REFUSED(read_request, BYTES("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n"),
            BYTES("A: b\r\n"), EBADMSG, "");
}

static int take_nothing(UNUSED struct item *item, UNUSED void *context, UNUSED struct error *err)
{
    return 0;
}

static int read_list(struct stream *stream, struct error *err)
{
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    struct wire wire = {.stream = stream};
    const struct items none = {0};

    return snapshot_read(&(struct snapshot_source){&wire, &none, &none, GIB, take_nothing, NULL},
                         &snapshot, err);
}

TEST(a_list_of_files)
{
    AUTO_BUF struct buf large = {0}, deep = {0}, path = {0};

    item_encode(&large,
                &(struct item){ITEM_FILE, {.type = FILE_PLAIN}, .size = MIB, .path = "####"});
    REFUSED(read_list, BYTES(""), buf_slice(&large), EFBIG, "BERTH_MAX_TRANSFER");

    for (int depth = 0; depth < 257; depth++)
        buf_puts(&path, "a/");
    buf_puts(&path, "####");
    item_encode(&deep, &(struct item){ITEM_FILE, {.type = FILE_PLAIN}, .path = buf_string(&path)});
    REFUSED(read_list, BYTES(""), buf_slice(&deep), ELOOP, "more than 256 folders deep");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_push),
        cmocka_unit_test(a_tls_hello),
        cmocka_unit_test(a_plain_request),
        cmocka_unit_test(a_list_of_files),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
