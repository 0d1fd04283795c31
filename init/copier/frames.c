#include "init/copier/frames.h"

#include "init/copier/wire.h"
#include "lib/base/fs.h"
#include "lib/base/units.h"

#include <arpa/inet.h>
#include <poll.h>

#define LENGTH_BITS 24
#define PROGRESS_INTERVAL_MS 1000

bool frames_read_from(int fd, enum copier_frame type, struct slice *payload)
{
    static char bytes[COPIER_FRAME_MAX];
    uint32_t header;

    if (wire_read_exact(fd, &header, sizeof(header)) < 0)
        return false;
    *payload = SLICE(bytes, ntohl(header) & ((1U << LENGTH_BITS) - 1));
    return ntohl(header) >> LENGTH_BITS == type && payload->len <= sizeof(bytes) &&
           wire_read_exact(fd, bytes, payload->len) == 0;
}

struct slice frames_read(enum copier_frame type)
{
    struct slice payload;

    if (!frames_read_from(STDIN_FILENO, type, &payload))
        _exit(EXIT_FAILURE);
    return payload;
}

/* An engine goes on taking a container's output when nobody reads it, but does close its input. */
static bool controller_has_gone(void)
{
    return poll(&(struct pollfd){STDIN_FILENO, POLLRDHUP, 0}, 1, 0) > 0;
}

/* With one call for each frame, since both of the copier's processes write short ones. */
void frames_write(enum copier_frame type, struct slice payload)
{
    static char frame[sizeof(uint32_t) + COPIER_FRAME_MAX];

    do {
        size_t len = MIN(payload.len, COPIER_FRAME_MAX);
        uint32_t header = htonl((uint32_t)type << LENGTH_BITS | (uint32_t)len);

        memcpy(frame, &header, sizeof(header));
        memcpy(frame + sizeof(header), payload.data ?: "", len);
        if (controller_has_gone() ||
            fd_write_all(STDOUT_FILENO, SLICE(frame, sizeof(header) + len)) < 0)
            _exit(EXIT_FAILURE);
        payload = slice_skip(payload, len);
    } while (payload.len);
}

void frames_write_json(enum copier_frame type, const cJSON *payload)
{
    AUTO_BUF struct buf text = {0};

    json_print(&text, payload);
    frames_write(type, buf_slice(&text));
}

void frames_tell_progress(int64_t bytes)
{
    static int64_t told_at;
    char size[UNITS_TEXT_SIZE];

    if (now_ms() - told_at < PROGRESS_INTERVAL_MS)
        return;
    told_at = now_ms();
    AUTO_FREE char *words = xasprintf("Copied %s", units_format_size(bytes, size));
    frames_write(COPIER_PROGRESS, slice_of(words));
}
