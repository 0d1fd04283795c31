#include "agent/picture/bitmap.h"

#include <inttypes.h>
#include <libexif/exif-data.h>

#define UPRIGHT 1

DEFINE_AUTO(ExifData *, exif_data_unref)

int bitmap_allocate(WebPPicture *bitmap, int64_t width, int64_t height, struct error *err)
{
    if (width < 1 || height < 1)
        return error_set(err, EINVAL, "it has no pixels");
    if (width > BITMAP_PIXELS_MAX / height)
        return error_set(err, EFBIG,
                         "it has %" PRId64 " by %" PRId64 " pixels, and at most %" PRId64
                         " in all can be scaled",
                         width, height, BITMAP_PIXELS_MAX);
    if (!WebPPictureInit(bitmap))
        return error_set(err, ELIBBAD, "libwebp is of another version");
    bitmap->use_argb = true;
    bitmap->width = (int)width;
    bitmap->height = (int)height;
    return WebPPictureAlloc(bitmap) ? 0 : error_sys(err, ENOMEM, "cannot hold its pixels");
}

uint32_t *bitmap_row(const WebPPicture *bitmap, int64_t y)
{
    return bitmap->argb + y * bitmap->argb_stride;
}

static unsigned orientation_of(struct slice file)
{
    AUTO(exif_data_unref)
    ExifData *exif = exif_data_new_from_data((const uint8_t *)file.data, (unsigned)file.len);
    const ExifEntry *entry =
        exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : NULL;

    if (!entry || entry->format != EXIF_FORMAT_SHORT || entry->size < sizeof(ExifShort))
        return UPRIGHT;
    return exif_get_short(entry->data, exif_data_get_byte_order(exif));
}

int bitmap_turn_upright(struct slice file, WebPPicture *bitmap, struct error *err)
{
    /* By Exif's numbers: which ways the stored picture is flipped, before its axes are swapped. */
    static const struct turn {
        bool flip_x, flip_y, swap;
    } turns[] = {[2] = {1, 0, 0}, [3] = {1, 1, 0}, [4] = {0, 1, 0}, [5] = {0, 0, 1},
                 [6] = {0, 1, 1}, [7] = {1, 1, 1}, [8] = {1, 0, 1}};
    unsigned orientation = orientation_of(file);
    int width = bitmap->width, height = bitmap->height;
    WebPPicture turned = {0};

    if (orientation <= UPRIGHT || orientation >= ARRAY_SIZE(turns))
        return 0;
    const struct turn *turn = &turns[orientation];
    int r = bitmap_allocate(&turned, turn->swap ? height : width, turn->swap ? width : height, err);
    if (r < 0)
        return r;

    for (int y = 0; y < height; y++) {
        const uint32_t *row = bitmap_row(bitmap, turn->flip_y ? height - 1 - y : y);

        for (int x = 0; x < width; x++)
            bitmap_row(&turned, turn->swap ? x : y)[turn->swap ? y : x] =
                row[turn->flip_x ? width - 1 - x : x];
    }
    WebPPictureFree(bitmap);
    *bitmap = turned;
    return 0;
}
