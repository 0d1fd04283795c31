/* The kinds of picture that models take. */
#pragma once

#include "lib/base/slice.h"

#define PICTURE_PNG "image/png"
#define PICTURE_JPEG "image/jpeg"
#define PICTURE_GIF "image/gif"
#define PICTURE_WEBP "image/webp"

/* One of those, by the first bytes of a file; or NULL. */
const char *picture_mime_type(struct slice start);
