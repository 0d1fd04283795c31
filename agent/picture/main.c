/*
 * berth-picture BYTES: checks the picture on standard input, and makes it fit in BYTES and in what
 * a model takes. It prints a line of JSON, which describes the picture or has an `error`, and then
 * the picture to show.
 *
 * It is a program of its own so that an idle agent maps no codec, and so that a picture which
 * crashes one, or fills the memory, ends only this.
 */
#include "agent/picture/bitmap.h"
#include "agent/picture/format.h"
#include "lib/base/fs.h"
#include "lib/json/json.h"

#include <math.h>

#define SIDE_MAX 8000
#define WHITE 0xffffff

/* A JPEG's size falls with its pixels, but not quite as fast. */
#define SHRINK_MARGIN 0.9

static int scale(WebPPicture *bitmap, double factor, struct error *err)
{
    int width = MAX((int)(bitmap->width * factor + 0.5), 1);
    int height = MAX((int)(bitmap->height * factor + 0.5), 1);

    if (factor < 1 && !WebPPictureRescale(bitmap, width, height))
        return error_sys(err, ENOMEM, "cannot scale it");
    return 0;
}

static int fit_as_jpeg(WebPPicture *bitmap, size_t bytes_max, struct buf *out, struct error *err)
{
    WebPBlendAlpha(bitmap, WHITE);
    for (;;) {
        int r = bitmap_encode_jpeg(bitmap, out, err);
        if (r < 0 || out->len <= bytes_max)
            return r;

        int pixels = bitmap->width * bitmap->height;
        r = scale(bitmap, SHRINK_MARGIN * sqrt((double)bytes_max / (double)out->len), err);
        if (r < 0)
            return r;
        if (bitmap->width * bitmap->height == pixels)
            return error_set(err, EFBIG, "it does not fit in %zu bytes at any size", bytes_max);
        buf_clear(out);
    }
}

/* A drawing that was only too tall stays lossless, if it can. */
static int fit(struct slice file, WebPPicture *bitmap, size_t bytes_max, struct buf *out,
               struct error *err)
{
    AUTO_BUF struct buf png = BUF_LIMITED(bytes_max);

    int r = scale(bitmap, (double)SIDE_MAX / MAX(bitmap->width, bitmap->height), err);
    if (r < 0)
        return r;
    if (file.len <= bytes_max && !streq(picture_mime_type(file), PICTURE_JPEG) &&
        bitmap_encode_png(bitmap, &png, err) == 0)
        return buf_append(out, buf_slice(&png));
    return fit_as_jpeg(bitmap, bytes_max, out, err);
}

static int prepare(size_t bytes_max, cJSON *facts, struct buf *shown, struct error *err)
{
    AUTO_BITMAP WebPPicture bitmap = {0};
    AUTO_BUF struct buf input = {0};

    int r = fd_read_all(STDIN_FILENO, &input);
    if (r < 0)
        return error_sys(err, r, "cannot read it");
    struct slice file = buf_slice(&input);
    r = bitmap_decode(file, &bitmap, err) ?: bitmap_turn_upright(file, &bitmap, err);
    if (r < 0)
        return r;

    json_set_int(facts, "width", bitmap.width);
    json_set_int(facts, "height", bitmap.height);
    if (file.len <= bytes_max && MAX(bitmap.width, bitmap.height) <= SIDE_MAX)
        return buf_append(shown, file);

    r = fit(file, &bitmap, bytes_max, shown, err);
    json_set_int(facts, "shownWidth", bitmap.width);
    json_set_int(facts, "shownHeight", bitmap.height);
    return r;
}

int main(int argc, char **argv)
{
    AUTO_JSON cJSON *facts = cJSON_CreateObject();
    AUTO_BUF struct buf line = {0}, shown = {0};
    struct error err;
    int64_t bytes_max;

    int r = argc == 2 && slice_to_int(slice_of(argv[1]), 1, BUF_DEFAULT_MAX, &bytes_max) == 0
                ? prepare((size_t)bytes_max, facts, &shown, &err)
                : error_set(&err, EINVAL, "usage: berth-picture BYTES <PICTURE");
    if (r < 0) {
        json_set_string(facts, "error", err.message);
        buf_clear(&shown);
    }
    json_print(&line, facts);
    buf_putc(&line, '\n');
    r = fd_write_all(STDOUT_FILENO, buf_slice(&line))
            ?: fd_write_all(STDOUT_FILENO, buf_slice(&shown));
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
