#include "agent/picture/format.h"

#include "lib/base/utf8.h"

#define SIGNATURE_MAX 16

const char *picture_mime_type(struct slice start)
{
    if (slice_starts_with(start, "\x89PNG\r\n\x1a\n"))
        return PICTURE_PNG;
    if (slice_starts_with(start, "\xff\xd8\xff"))
        return PICTURE_JPEG;
    /* The other signatures are letters, with which a text may start too. */
    if (utf8_is_text(slice_head(start, SIGNATURE_MAX)))
        return NULL;
    if (slice_starts_with(start, "GIF87a") || slice_starts_with(start, "GIF89a"))
        return PICTURE_GIF;
    if (slice_starts_with(start, "RIFF") && slice_starts_with(slice_skip(start, 8), "WEBP"))
        return PICTURE_WEBP;
    return NULL;
}
