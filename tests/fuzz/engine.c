/* What a Docker engine sends: an exec's answer and frames, a pull's events, its disk's figures. */
#include "controller/backend/docker/engine.h"
#include "controller/backend/docker/docker_disk.h"
#include "controller/backend/docker/docker_image.h"
#include "controller/backend/docker/engine_frames.h"
#include "lib/protocol/disk.h"
#include "tests/fuzz/support/fuzz.h"

#define HEADER_SIZE 8

/* The whole input at once, as the API's reference describes it. Returns how the stream ends. */
static int unframe_simply(struct slice rest, enum engine_errors errors, struct buf *out)
{
    while (rest.len) {
        if (rest.len < HEADER_SIZE)
            return -EPIPE;
        const uint8_t *header = (const uint8_t *)rest.data;
        size_t len =
            (size_t)header[4] << 24 | (size_t)(header[5] << 16 | header[6] << 8 | header[7]);

        rest = slice_skip(rest, HEADER_SIZE);
        if (header[0] > 3)
            return -EPROTO;
        if (header[0] == STDOUT_FILENO || errors == ENGINE_ERRORS_MERGED)
            buf_append(out, slice_head(rest, len));
        if (rest.len < len)
            return -EPIPE;
        rest = slice_skip(rest, len);
    }
    return 0;
}

static struct slice after_headers(struct slice rest)
{
    struct slice line;

    while (slice_split(&rest, '\n', &line) && slice_trim(line).len)
        continue;
    return rest;
}

static int read_exec(struct slice input, size_t piece, enum engine_errors errors)
{
    AUTO_STREAM struct stream *stream = fuzz_stream(input, piece, NULL);
    AUTO_BUF struct buf output = {0}, expected = {0};
    struct error err = {""};

    int r = engine_read_upgrade(stream, &err);
    ensure(r == 0 || *err.message);
    if (r < 0)
        return r;
    ensure(!memcmp(input.data + strlen("HTTP/1.1 "), "101", 3) ||
           !memcmp(input.data + strlen("HTTP/1.1 "), "200", 3));

    stream = engine_unframe(stream, errors);
    r = stream_read_all(stream, &output);
    ensure(r == unframe_simply(after_headers(input), errors, &expected));
    ensure(slice_equal(buf_slice(&output), buf_slice(&expected)));
    return r;
}

static void note_progress(const char *message, UNUSED void *context)
{
    ensure(message && fuzz_is_utf8(slice_of(message)));
}

static bool tells_of_failure(struct slice rest)
{
    struct slice line;
    struct error err;

    while (slice_split(&rest, '\n', &line)) {
        AUTO_JSON cJSON *event = NULL;

        if (json_parse(line, &event, &err) == 0 &&
            (json_get_string(event, "error") ||
             json_get_string(json_get(event, "errorDetail"), "message")))
            return true;
    }
    return false;
}

static void read_pull(struct slice input)
{
    AUTO_STREAM struct stream *stream = fuzz_stream(input, fuzz_piece(input), NULL);
    struct error err;

    int r = docker_image_follow_pull("image", stream, &(struct rpc_progress){note_progress, NULL},
                                     &err);
    ensure(r == (tells_of_failure(input) ? -EREMOTE : 0));
}

static void read_stream(struct slice input)
{
    enum engine_errors errors = input.len % 2 ? ENGINE_ERRORS_LOGGED : ENGINE_ERRORS_MERGED;

    if (slice_starts_with(input, "{"))
        read_pull(input);
    else
        ensure(read_exec(input, SIZE_MAX, errors) == read_exec(input, fuzz_piece(input), errors));
}

/* No figure overflows, and no more counts as free than the free blocks hold. */
static void check_disk(struct slice input)
{
    struct space space;
    char *rest;

    if (!docker_disk_parse(input, DISK_RESERVE_BY_SIZE, &space))
        return;
    double block = strtod(fuzz_string(input), &rest), all = strtod(rest, &rest);
    double available = strtod(rest, NULL);
    ensure(space.free >= 0 && space.reserve >= 0 && space.reserve <= space.size);
    ensure(block * all < 1 || (double)space.free <= block * available);
}

void fuzz(struct slice input)
{
    check_disk(input);
    fuzz_in_fiber(read_stream, input);
}
