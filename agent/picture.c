#include "agent/picture.h"

#include "lib/utf8.h"

/* Model providers refuse a picture whose base64 is over 5 MB, and the whole chat with it. */
#define PICTURE_MAX (3750 * (size_t)1000)

static const char *picture_type(struct slice bytes)
{
    if (slice_starts_with(bytes, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    if (slice_starts_with(bytes, "\xff\xd8\xff"))
        return "image/jpeg";
    if (utf8_is_text(slice_head(bytes, 16)))
        return NULL;
    if (slice_starts_with(bytes, "GIF87a") || slice_starts_with(bytes, "GIF89a"))
        return "image/gif";
    if (slice_starts_with(bytes, "RIFF") && slice_starts_with(slice_skip(bytes, 8), "WEBP"))
        return "image/webp";
    return NULL;
}

bool picture_is_one(struct slice start)
{
    return picture_type(start);
}

int picture_show(struct call *call, struct slice bytes, struct error *err)
{
    const char *type = picture_type(bytes);

    if (bytes.len > PICTURE_MAX)
        return error_set(err, EFBIG,
                         "the picture has %zu bytes, and at most %zu can be shown; read a "
                         "scaled-down copy",
                         bytes.len, PICTURE_MAX);
    json_set_string(call->result, "mimeType", type);
    call_add_image(call, type, bytes);
    return 0;
}
