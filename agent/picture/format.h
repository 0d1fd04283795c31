/* The kinds of picture that models take. */
#pragma once

#include "lib/base/slice.h"

enum picture_format {
    PICTURE_NONE,
    PICTURE_PNG,
    PICTURE_JPEG,
    PICTURE_GIF,
    PICTURE_WEBP,
};

/* By the first bytes of a file. */
enum picture_format picture_format_of(struct slice start);
const char *picture_mime_type(enum picture_format format);
