/*
 * A file as it is read and searched: charsets, escapes, pages, ripgrep's report and a GIF's frames.
 * Four bytes choose the charset and the range, and the file follows. It is a mapped file's name
 * too.
 */
#include "agent/files/text.h"
#include "agent/checkpoints/mappings.h"
#include "agent/exec/standby.h"
#include "agent/files/page.h"
#include "agent/files/search_results.h"
#include "agent/picture/bitmap.h"
#include "lib/base/utf8.h"
#include "tests/fuzz/support/fuzz.h"

#include <gif_lib.h>

#define GIF_HEADER_BYTES 13
#define GIF_WIDTH_HIGH_AT 7
#define GIF_HEIGHT_HIGH_AT 9
#define GIF_EXTENSION '!'

static void decoding_loses_nothing(struct slice bytes, const char *charset)
{
    AUTO_TEXT struct text text = {0};
    AUTO_BUF struct buf again = {0};
    struct error err;

    if (text_decode(bytes, charset, &text, &err) < 0)
        return;
    ensure(text_encode(text.chars, text.encoding, &again, &err) == 0);
    ensure(slice_equal(buf_slice(&again), bytes));
}

static void what_fits_is_shown_whole(struct slice bytes, enum text_kind kind, size_t limit)
{
    AUTO_BUF struct buf whole = {0}, parts = {0};

    text_escape(bytes, kind, &whole);
    ensure(fuzz_is_utf8(buf_slice(&whole)) && buf_string(&whole));
    while (bytes.len) {
        struct slice part = text_fit_escaped(bytes, kind, limit);
        size_t before = parts.len;

        text_escape(part, kind, &parts);
        ensure(part.len && parts.len - before <= limit);
        bytes = slice_skip(bytes, part.len);
    }
    ensure(slice_equal(buf_slice(&parts), buf_slice(&whole)));
}

static void pieces_do_not_matter(struct slice text, size_t first, size_t count, size_t offset)
{
    CLEANUP(page_release) struct page page = {first, first + count - 1, offset, .keep_max = 16};
    size_t start = text_skip_lines(text, 0, first - 1), end = text_skip_lines(text, start, count);
    size_t piece = fuzz_piece(text);
    struct error err;

    for (struct slice rest = text; rest.len; rest = slice_skip(rest, piece))
        page_add(&page, slice_head(rest, piece));
    ensure(page_count_lines(&page) == text_count_lines(text));

    bool past_end = (first > 1 && start == text.len) || offset > end;
    ensure((page_check(&page, &err) < 0) == past_end);
    start = MAX(start, offset);
    if (past_end || start == end)
        return;
    ensure(slice_equal(buf_slice(&page.kept),
                       SLICE(text.data + start, MIN(end - start, page.keep_max))));
    ensure(page.start == start && page.start_line == text_line_number(text, start));
}

/* Whatever a line holds, it does not pass for the numbers that ripgrep gives with it. */
static void check_match(struct slice line)
{
    static const struct path root = {"/nonexistent", "."};
    AUTO_JSON cJSON *matches = cJSON_CreateArray(), *text = json_text(line);
    CLEANUP(search_release)
    struct search search = {&root, &(struct pattern_glob){.inverted = true}, .results_left = 9,
                            .bytes_left = MIB, .matches = matches};
    AUTO_BUF struct buf report = {0};

    buf_puts(&report, "{\"type\":\"begin\",\"data\":{\"path\":{\"text\":\"./a\"}}}\n"
                      "{\"type\":\"match\",\"data\":{\"lines\":{\"text\":");
    json_print(&report, text);
    buf_printf(&report, "},\"line_number\":7,\"submatches\":[{\"match\":{},\"start\":%zu}]}}\n",
               line.len / 2);
    AUTO_STREAM struct stream *output = fuzz_stream(buf_slice(&report), fuzz_piece(line), NULL);
    ensure(search_read(&search, output) == 0 && cJSON_GetArraySize(matches) == 1);

    const int64_t middle = (int64_t)line.len / 2;
    ensure(json_get_int(matches->child, "line", 0) == 7);
    ensure(json_get_int(matches->child, "offset", middle) == middle);
    ensure(fuzz_is_utf8(slice_of(json_get_string(matches->child, "text"))));
}

static int give_gif_bytes(GifFileType *gif, GifByteType *bytes, int len)
{
    struct slice *rest = gif->UserData, taken = slice_head(*rest, (size_t)len);

    memcpy(bytes, taken.data, taken.len);
    *rest = slice_skip(*rest, taken.len);
    return (int)taken.len;
}

static uint32_t gif_pixel(GifFileType *gif, int x, int y)
{
    GraphicsControlBlock control = {.TransparentColor = NO_TRANSPARENT_COLOR};
    const GifImageDesc *frame = &gif->SavedImages->ImageDesc;
    const ColorMapObject *map = frame->ColorMap ?: gif->SColorMap;

    x -= frame->Left;
    y -= frame->Top;
    if (!map || x < 0 || y < 0 || x >= frame->Width || y >= frame->Height)
        return 0;
    int index = gif->SavedImages->RasterBits[y * frame->Width + x];
    DGifSavedExtensionToGCB(gif, 0, &control);
    if (index >= map->ColorCount || index == control.TransparentColor)
        return 0;
    const GifColorType colour = map->Colors[index];
    return 0xff000000U | (uint32_t)(colour.Red << 16 | colour.Green << 8 | colour.Blue);
}

/* Read by rows, it looks as it does when giflib reads it whole. Its canvas is kept small. */
static void check_gif(struct slice input)
{
    AUTO_BITMAP WebPPicture bitmap = {0};

    if (!slice_starts_with(input, "GIF8") || input.len < GIF_HEADER_BYTES)
        return;
    struct slice file = fuzz_copy(input);
    ((char *)file.data)[GIF_WIDTH_HIGH_AT] = ((char *)file.data)[GIF_HEIGHT_HIGH_AT] = 0;
    if (bitmap_decode(file, &bitmap, IGNORE_ERROR) < 0)
        return;

    /* giflib reads on past the end of an extension that is empty. */
    for (size_t at = GIF_HEADER_BYTES; at + 2 < file.len; at++)
        if (file.data[at] == GIF_EXTENSION && !file.data[at + 2])
            return;
    GifFileType *gif = DGifOpen(&file, give_gif_bytes, &(int){0});
    ensure(gif && DGifSlurp(gif) == GIF_OK);
    for (int y = 0; y < bitmap.height; y++)
        for (int x = 0; x < bitmap.width; x++)
            ensure(bitmap_row(&bitmap, y)[x] == gif_pixel(gif, x, y));
    DGifCloseFile(gif, NULL);
}

/* The real one would bring along most of the agent. */
bool standby_is(UNUSED pid_t pid)
{
    return false;
}

/* A name cannot pass for another field of its line, however long it is. */
static void check_mapping(struct slice name)
{
    AUTO_FREE char *line = xasprintf("0-1 rw-s 00 00:00 7  /workspace/%s", fuzz_string(name));

    ensure(mappings_add(slice_of(line)) != slice_ends_with(slice_of(line), " (deleted)"));
    ensure(mappings_include(7) != slice_ends_with(slice_of(line), " (deleted)"));
    *strchr(line, 's') = 'p';
    ensure(!mappings_add(slice_of(line)));
    mappings_add(name);
    mappings_stop();
}

void fuzz(struct slice input)
{
    static const char *const charsets[] = {NULL,          "UTF-8",   "CP1252", "Shift_JIS",
                                           "ISO-2022-JP", "GB18030", "UTF-16", "CP1258"};
    uint8_t choice = fuzz_take_byte(&input), first = fuzz_take_byte(&input);
    uint8_t count = fuzz_take_byte(&input), offset = fuzz_take_byte(&input);

    decoding_loses_nothing(input, charsets[choice % ARRAY_SIZE(charsets)]);
    what_fits_is_shown_whole(input, choice % 2 ? TEXT_UTF8 : TEXT_UNKNOWN, 4u + offset);
    pieces_do_not_matter(input, 1u + first % 8, 1u + count % 8, offset);
    check_gif(input);
    check_mapping(input);
    if (utf8_is_text(input))
        fuzz_in_fiber(check_match, input);
}
