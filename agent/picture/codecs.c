/* From files to bitmaps and back, each format by its own library. */
#include "agent/picture/bitmap.h"
#include "agent/picture/format.h"

#include <gif_lib.h>
#include <limits.h>
#include <png.h>
#include <setjmp.h>
#include <webp/demux.h>

#include <jpeglib.h>

#include <jerror.h>

#define JPEG_QUALITY 85
#define PIXEL_BYTES 4
#define OPAQUE 0xff000000u

static int damaged(const char *reason, struct error *err)
{
    return error_set(err, EBADMSG, "it is cut short or damaged (%s)", reason);
}

static uint32_t opaque_pixel(unsigned red, unsigned green, unsigned blue)
{
    return OPAQUE | red << 16 | green << 8 | blue;
}

static int decode_png(struct slice file, WebPPicture *bitmap, struct error *err)
{
    static const char last_chunk[] = "\0\0\0\0IEND\xae\x42\x60\x82";
    CLEANUP(png_image_free) png_image png = {.version = PNG_IMAGE_VERSION};

    if (!png_image_begin_read_from_memory(&png, file.data, file.len))
        return damaged(png.message, err);
    /* libpng stops at the last pixel, but not every reader does. */
    if (!memmem(file.data, file.len, last_chunk, sizeof(last_chunk) - 1))
        return damaged("it has no end", err);
    int r = bitmap_allocate(bitmap, png.width, png.height, err);
    if (r < 0)
        return r;

    png.format = PNG_FORMAT_BGRA;
    png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
    if (!png_image_finish_read(&png, NULL, bitmap->argb, bitmap->argb_stride * PIXEL_BYTES, NULL))
        return damaged(png.message, err);
    return 0;
}

int bitmap_encode_png(const WebPPicture *bitmap, struct buf *out, struct error *err)
{
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)bitmap->width,
                     .height = (png_uint_32)bitmap->height,
                     .format = PNG_FORMAT_BGRA};
    png_alloc_size_t len = buf_room(out);

    if (!png_image_write_to_memory(&png, buf_reserve(out, len), &len, false, bitmap->argb,
                                   bitmap->argb_stride * PIXEL_BYTES, NULL))
        return error_set(err, ENOBUFS, "it does not fit as a PNG");
    buf_commit(out, len);
    return 0;
}

/* libjpeg's errors do not return. */
struct jpeg_failure {
    struct jpeg_error_mgr manager;
    jmp_buf exit;
    char message[JMSG_LENGTH_MAX];
};

static void jpeg_fail(j_common_ptr jpeg)
{
    struct jpeg_failure *failure = CONTAINER_OF(jpeg->err, struct jpeg_failure, manager);

    jpeg->err->format_message(jpeg, failure->message);
    longjmp(failure->exit, 1);
}

/* Cameras cause many warnings that do no harm. These two mean that pixels are missing. */
static void jpeg_warn(j_common_ptr jpeg, UNUSED int level)
{
    if (jpeg->err->msg_code == JWRN_JPEG_EOF || jpeg->err->msg_code == JWRN_HIT_MARKER)
        jpeg_fail(jpeg);
}

static struct jpeg_error_mgr *jpeg_catch(struct jpeg_failure *failure)
{
    jpeg_std_error(&failure->manager);
    failure->manager.error_exit = jpeg_fail;
    failure->manager.emit_message = jpeg_warn;
    return &failure->manager;
}

/* A JPEG holds the inverse of each ink. */
static void inks_to_pixels(uint32_t *row, size_t width)
{
    for (size_t x = 0; x < width; x++) {
        const uint8_t *ink = (const uint8_t *)&row[x];
        unsigned light = ink[3];

        row[x] = opaque_pixel(ink[0] * light / 255, ink[1] * light / 255, ink[2] * light / 255);
    }
}

static int read_jpeg(j_decompress_ptr jpeg, struct slice file, WebPPicture *bitmap,
                     struct error *err)
{
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, (const uint8_t *)file.data, file.len);
    jpeg_read_header(jpeg, TRUE);
    int r = bitmap_allocate(bitmap, jpeg->image_width, jpeg->image_height, err);
    if (r < 0)
        return r;

    if (jpeg->out_color_space != JCS_CMYK)
        jpeg->out_color_space = JCS_EXT_BGRA;
    jpeg_start_decompress(jpeg);
    while (jpeg->output_scanline < jpeg->output_height) {
        uint32_t *row = bitmap_row(bitmap, jpeg->output_scanline);

        jpeg_read_scanlines(jpeg, &(JSAMPROW){(JSAMPROW)row}, 1);
        if (jpeg->out_color_space == JCS_CMYK)
            inks_to_pixels(row, jpeg->output_width);
    }
    jpeg_finish_decompress(jpeg);
    return 0;
}

static int decode_jpeg(struct slice file, WebPPicture *bitmap, struct error *err)
{
    struct jpeg_failure failure;
    CLEANUP(jpeg_destroy_decompress)
    struct jpeg_decompress_struct jpeg = {.err = jpeg_catch(&failure)};

    if (setjmp(failure.exit))
        return damaged(failure.message, err);
    return read_jpeg(&jpeg, file, bitmap, err);
}

static void write_jpeg(j_compress_ptr jpeg, const WebPPicture *bitmap, struct buf *out)
{
    AUTO_FREE uint8_t *bytes = NULL;
    unsigned long len = 0;

    jpeg_create_compress(jpeg);
    jpeg_mem_dest(jpeg, &bytes, &len);
    jpeg->image_width = (JDIMENSION)bitmap->width;
    jpeg->image_height = (JDIMENSION)bitmap->height;
    jpeg->input_components = PIXEL_BYTES;
    jpeg->in_color_space = JCS_EXT_BGRA;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, JPEG_QUALITY, TRUE);
    jpeg_start_compress(jpeg, TRUE);
    while (jpeg->next_scanline < jpeg->image_height)
        jpeg_write_scanlines(jpeg, &(JSAMPROW){(JSAMPROW)bitmap_row(bitmap, jpeg->next_scanline)},
                             1);
    jpeg_finish_compress(jpeg);
    buf_append(out, SLICE(bytes, len));
}

int bitmap_encode_jpeg(const WebPPicture *bitmap, struct buf *out, struct error *err)
{
    struct jpeg_failure failure;
    CLEANUP(jpeg_destroy_compress) struct jpeg_compress_struct jpeg = {.err = jpeg_catch(&failure)};

    if (setjmp(failure.exit))
        return error_set(err, EIO, "cannot make a JPEG of it: %s", failure.message);
    write_jpeg(&jpeg, bitmap, out);
    return buf_check(out, "its JPEG", err);
}

static int take_gif_bytes(GifFileType *gif, GifByteType *bytes, int len)
{
    struct slice *rest = gif->UserData, taken = slice_head(*rest, (size_t)len);

    memcpy(bytes, taken.data, taken.len);
    *rest = slice_skip(*rest, taken.len);
    return (int)taken.len;
}

static void close_gif(GifFileType *gif)
{
    DGifCloseFile(gif, NULL);
}
DEFINE_AUTO(GifFileType *, close_gif)

static void paint_row(const GifFileType *gif, const GifPixelType *row, int y, int transparent,
                      WebPPicture *bitmap)
{
    const GifImageDesc *frame = &gif->Image;
    const ColorMapObject *map = frame->ColorMap ?: gif->SColorMap;

    if (!map || frame->Top + y >= bitmap->height)
        return;
    for (int x = 0; x < MIN(frame->Width, bitmap->width - frame->Left); x++) {
        if (row[x] >= map->ColorCount || row[x] == transparent)
            continue;
        const GifColorType *colour = &map->Colors[row[x]];
        bitmap_row(bitmap, frame->Top + y)[frame->Left + x] =
            opaque_pixel(colour->Red, colour->Green, colour->Blue);
    }
}

/* Only the first is painted. An interlaced frame has its rows in four passes. */
static bool read_frame(GifFileType *gif, int transparent, WebPPicture *bitmap)
{
    static const struct pass {
        int first, step;
    } plain[] = {{0, 1}, {0}}, interlaced[] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}, {0}};
    const GifImageDesc *frame = &gif->Image;

    if (DGifGetImageDesc(gif) != GIF_OK || frame->Width < 1 || frame->Height < 1 ||
        frame->Width > INT_MAX / frame->Height)
        return false;
    AUTO_FREE GifPixelType *row = xmalloc((size_t)frame->Width);
    for (const struct pass *pass = frame->Interlace ? interlaced : plain; pass->step; pass++) {
        for (int y = pass->first; y < frame->Height; y += pass->step) {
            if (DGifGetLine(gif, row, frame->Width) != GIF_OK)
                return false;
            if (gif->ImageCount == 1)
                paint_row(gif, row, y, transparent, bitmap);
        }
    }
    return true;
}

/* A block begins with its length. The first that is about the frame counts. */
static bool read_extension(GifFileType *gif, GraphicsControlBlock *control, bool *has_control)
{
    GifByteType *block;
    int code;

    if (DGifGetExtension(gif, &code, &block) != GIF_OK)
        return false;
    if (block && code == GRAPHICS_EXT_FUNC_CODE && !TAKE_VALUE(*has_control, true))
        DGifExtensionToGCB(*block, block + 1, control);
    while (block)
        if (DGifGetExtensionNext(gif, &block) != GIF_OK)
            return false;
    return true;
}

/* DGifSlurp would hold every frame, and those may be many, and far larger than the canvas. */
static bool read_records(GifFileType *gif, WebPPicture *bitmap)
{
    GraphicsControlBlock control = {.TransparentColor = NO_TRANSPARENT_COLOR};
    bool has_control = false;

    for (GifRecordType type; DGifGetRecordType(gif, &type) == GIF_OK;) {
        if (type == TERMINATE_RECORD_TYPE)
            return gif->ImageCount > 0;
        if (type == IMAGE_DESC_RECORD_TYPE ? !read_frame(gif, control.TransparentColor, bitmap)
                                           : !read_extension(gif, &control, &has_control))
            break;
    }
    return false;
}

static int decode_gif(struct slice file, WebPPicture *bitmap, struct error *err)
{
    int code = 0;
    AUTO(close_gif) GifFileType *gif = DGifOpen(&file, take_gif_bytes, &code);

    if (!gif)
        return damaged(GifErrorString(code) ?: "no header", err);
    int r = bitmap_allocate(bitmap, gif->SWidth, gif->SHeight, err);
    if (r < 0)
        return r;
    memset(bitmap->argb, 0, (size_t)bitmap->argb_stride * (size_t)bitmap->height * PIXEL_BYTES);
    return read_records(gif, bitmap) ? 0 : damaged(GifErrorString(gif->Error) ?: "no frame", err);
}

DEFINE_AUTO(WebPAnimDecoder *, WebPAnimDecoderDelete)

/* The decoder of animations reads still pictures too. */
static int decode_webp(struct slice file, WebPPicture *bitmap, struct error *err)
{
    const WebPData data = {(const uint8_t *)file.data, file.len};
    int width, height, time;
    uint8_t *pixels;

    if (!WebPGetInfo(data.bytes, data.size, &width, &height))
        return damaged("no header", err);
    int r = bitmap_allocate(bitmap, width, height, err);
    if (r < 0)
        return r;

    AUTO(WebPAnimDecoderDelete) WebPAnimDecoder *decoder = WebPAnimDecoderNew(&data, NULL);
    if (!decoder || !WebPAnimDecoderGetNext(decoder, &pixels, &time) ||
        !WebPPictureImportRGBA(bitmap, pixels, width * PIXEL_BYTES))
        return damaged("its pixels cannot be read", err);
    return 0;
}

int bitmap_decode(struct slice file, WebPPicture *bitmap, struct error *err)
{
    const char *type = picture_mime_type(file);

    if (streq(type, PICTURE_PNG))
        return decode_png(file, bitmap, err);
    if (streq(type, PICTURE_JPEG))
        return decode_jpeg(file, bitmap, err);
    if (streq(type, PICTURE_GIF))
        return decode_gif(file, bitmap, err);
    if (streq(type, PICTURE_WEBP))
        return decode_webp(file, bitmap, err);
    return error_set(err, EINVAL, "it is no PNG, JPEG, GIF or WebP");
}
