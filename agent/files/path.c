#include "agent/files/path.h"

#include "agent/settings.h"
#include "lib/base/fs.h"
#include "lib/base/suggest.h"
#include "lib/base/tree.h"
#include "lib/base/utf8.h"
#include "lib/json/filename.h"

#include <stdio.h>

#define SUGGESTION_ENTRIES_MAX 20000

static bool starts_at_home(struct slice text)
{
    return slice_is(text, "~") || slice_starts_with(text, "~/");
}

/* ".." stays, since what it means depends on links. */
static void append_components(struct buf *out, struct slice text)
{
    struct slice component;

    while (slice_split(&text, '/', &component)) {
        if (component.len && !slice_is(component, ".")) {
            buf_putc(out, '/');
            buf_append(out, component);
        }
    }
}

static void append_shown(struct buf *out, struct slice real)
{
    struct slice inside = real;

    if (slice_eat(&inside, settings.workspace_dir) && (!inside.len || slice_eat(&inside, "/")))
        real = inside.len ? inside : slice_of(".");
    if (starts_at_home(real))
        buf_puts(out, "./");
    filename_escape(out, real);
}

int path_parse(const char *text, const struct path *base, struct path *path, struct error *err)
{
    AUTO_BUF struct buf given = {0}, real = {0}, shown = {0};

    filename_unescape(&given, slice_of(text));
    struct slice rest = buf_slice(&given);
    if (starts_at_home(rest) && getenv("HOME")) {
        append_components(&real, slice_of(getenv("HOME")));
        rest = slice_skip(rest, 1);
    } else if (!slice_starts_with(rest, "/")) {
        append_components(&real, slice_of(base ? base->real : settings.workspace_dir));
    }
    append_components(&real, rest);
    if (!real.len)
        buf_putc(&real, '/');
    append_shown(&shown, buf_slice(&real));

    if (!slice_copy(buf_slice(&real), path->real, sizeof(path->real)) ||
        !slice_copy(buf_slice(&shown), path->shown, sizeof(path->shown)))
        return error_set(err, ENAMETOOLONG, "a path may be at most %d bytes long", PATH_MAX - 1);
    return 0;
}

cJSON *path_json(struct slice real)
{
    AUTO_BUF struct buf shown = {0};

    append_shown(&shown, real);
    return json_text(buf_slice(&shown));
}

static bool is_combining(uint32_t c)
{
    return (c >= 0x300 && c <= 0x36f) || c == 0x3099 || c == 0x309a;
}

/* Characters that a reader cannot tell from others, or cannot see at all. */
static bool is_deceptive(uint32_t c)
{
    return c < ' ' || c == 0xa0 || (c >= 0x2000 && c <= 0x202f) || c == 0xfeff || is_combining(c);
}

/* One byte for each character that is seen, so that edit distance counts those. */
static struct slice outline(struct slice name, char bytes[NAME_MAX])
{
    size_t len = 0;

    while (name.len && len < NAME_MAX) {
        uint32_t c = 0xff;

        name = slice_skip(name, utf8_decode(name, &c) ?: 1);
        if (!is_combining(c))
            bytes[len++] = (char)(c < 0x80 ? c : c | 0x80);
    }
    return SLICE(bytes, len);
}

static bool find_nearest(const char *folder, struct slice name, char nearest[NAME_MAX + 1])
{
    AUTO(closedir) DIR *dir = opendir(folder);
    char wanted_bytes[NAME_MAX], offered_bytes[NAME_MAX];
    struct slice wanted = outline(name, wanted_bytes);
    size_t limit = wanted.len / 3 + 2, best = limit;
    const char *entry;

    for (size_t seen = 0; dir && seen < SUGGESTION_ENTRIES_MAX && (entry = tree_next_name(dir));
         seen++) {
        struct slice offered = slice_of(entry);
        size_t distance = suggest_distance(wanted, outline(offered, offered_bytes));

        if (distance < best) {
            best = distance;
            slice_copy(offered, nearest, NAME_MAX + 1);
        }
    }
    return best < limit;
}

/* Replaces each component that does not exist by the nearest that does. */
static bool correct(const char *real, struct buf *corrected)
{
    struct slice rest = slice_of(real + 1), component;
    char nearest[NAME_MAX + 1];
    struct stat st;

    while (slice_split(&rest, '/', &component)) {
        buf_putc(corrected, '/');
        size_t folder_len = corrected->len;
        buf_append(corrected, component);
        if (lstat(buf_string(corrected), &st) == 0)
            continue;
        buf_truncate(corrected, folder_len);
        if (!find_nearest(buf_string(corrected), component, nearest))
            return false;
        buf_puts(corrected, nearest);
    }
    return true;
}

static void point_out_deceptive(struct buf *out, struct slice name)
{
    while (name.len) {
        uint32_t c = ' ';

        name = slice_skip(name, utf8_decode(name, &c) ?: 1);
        if (is_deceptive(c)) {
            buf_printf(out, " (it has the character U+%04X)", c);
            return;
        }
    }
}

int path_fail_missing(const struct path *path, struct error *err)
{
    AUTO_BUF struct buf corrected = {0}, words = {0};

    if (!correct(path->real, &corrected))
        return error_set(err, ENOENT, "%s does not exist; file_list shows what does", path->shown);
    if (slice_is(buf_slice(&corrected), path->real))
        return error_set(err, ENOENT, "%s is a link to something that does not exist", path->shown);

    buf_putc(&words, '"');
    append_shown(&words, buf_slice(&corrected));
    buf_putc(&words, '"');
    point_out_deceptive(&words, buf_slice(&corrected));
    return error_set(err, ENOENT, "%s does not exist; did you mean %s?", path->shown,
                     buf_string(&words));
}

int path_stat(const struct path *path, struct stat *st, struct error *err)
{
    if (stat(path->real, st) == 0)
        return 0;
    return errno == ENOENT ? path_fail_missing(path, err)
                           : error_errno(err, "cannot reach %s", path->shown);
}

const char *path_type_name(mode_t mode)
{
    static const char *const names[IFTODT(S_IFMT) + 1] = {
        [DT_REG] = "file",  [DT_DIR] = "directory", [DT_LNK] = "symlink",
        [DT_FIFO] = "FIFO", [DT_SOCK] = "socket",
    };

    return names[IFTODT(mode)] ?: "device";
}
