/*
 * A picture as pixels, for berth-picture alone. A bitmap is libwebp's WebPPicture, since that
 * library scales and blends: one word for each pixel, 0xAARRGGBB, which the codecs see as BGRA.
 */
#pragma once

#include "lib/base/buf.h"

#include <webp/encode.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a pixel's bytes must be B, G, R, A");

#define BITMAP_PIXELS_MAX ((int64_t)128 * 1000 * 1000)
#define AUTO_BITMAP CLEANUP(WebPPictureFree)

/* `bitmap` must be zeroed. Its pixels are left as they come. */
int bitmap_allocate(WebPPicture *bitmap, int64_t width, int64_t height, struct error *err);
uint32_t *bitmap_row(const WebPPicture *bitmap, int64_t y);

/* Of an animation, the first frame. Fails if any part of the file is missing. */
int bitmap_decode(struct slice file, WebPPicture *bitmap, struct error *err);

/* Turns it as a viewer would, if the file that it came from says how the camera was held. */
int bitmap_turn_upright(struct slice file, WebPPicture *bitmap, struct error *err);

int bitmap_encode_png(const WebPPicture *bitmap, struct buf *out, struct error *err);
int bitmap_encode_jpeg(const WebPPicture *bitmap, struct buf *out, struct error *err);
