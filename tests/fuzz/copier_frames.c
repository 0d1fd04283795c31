/* The frames on the copier's standard input. The target `archive` reads what they carry. */
#include "init/copier/frames.h"
#include "lib/base/fs.h"
#include "tests/fuzz/support/fuzz.h"

#define HEADER_BYTES 4

/* Zeros follow the input, so that a frame can be longer than the limit and still be whole. */
void fuzz(struct slice input)
{
    const size_t size = input.len + (input.len % 2 ? 2 * COPIER_FRAME_MAX : 0);
    AUTO_FREE char *bytes = memcpy(xcalloc(size + 1, 1), input.data, input.len);
    AUTO_CLOSE int fd = fd_holding(SLICE(bytes, size));
    struct slice rest = SLICE(bytes, size), payload;

    ensure(fd >= 0);
    for (enum copier_frame type = COPIER_REQUEST;;
         type = type == COPIER_REQUEST ? COPIER_GO : COPIER_DATA) {
        bool is_whole = rest.len >= HEADER_BYTES && fuzz_take_byte(&rest) == type;
        size_t len = 0;

        for (int i = 1; i < HEADER_BYTES; i++)
            len = len << 8 | fuzz_take_byte(&rest);
        is_whole &= len <= MIN(rest.len, COPIER_FRAME_MAX);
        ensure(frames_read_from(fd, type, &payload) == is_whole);
        if (!is_whole)
            return;
        ensure(slice_equal(payload, slice_head(rest, len)));
        rest = slice_skip(rest, len);
    }
}
