#include "lib/folder/name.h"

#include "lib/base/utf8.h"

#include <ctype.h>

#define LONG_S 0x17f
#define KELVIN_SIGN 0x212a

bool name_is_below(const char *path)
{
    struct slice part;

    for (struct slice rest = slice_of(path); slice_split(&rest, '/', &part);)
        if (!part.len || slice_is(part, ".") || slice_is(part, ".."))
            return false;
    return *path && !slice_ends_with(slice_of(path), "/");
}

static bool hfs_ignores(uint32_t c)
{
    return (c >= 0x200c && c <= 0x200f) || (c >= 0x202a && c <= 0x202e) ||
           (c >= 0x206a && c <= 0x206f) || c == 0xfeff;
}

/* NTFS reads "name. :stream" as "name". Returns the end of what was written. */
static char *fold_component(struct slice name, char *out)
{
    char *start = out;

    while (name.len && *name.data != ':') {
        uint32_t c = 0;
        size_t len = utf8_decode(name, &c);

        if (len <= 1)
            *out++ = (char)tolower((unsigned char)*name.data);
        else if (c == LONG_S || c == KELVIN_SIGN)
            *out++ = c == LONG_S ? 's' : 'k';
        else if (!hfs_ignores(c))
            out = mempcpy(out, name.data, len);
        name = slice_skip(name, len ?: 1);
    }
    while (out > start && (out[-1] == '.' || out[-1] == ' '))
        out--;
    return out;
}

char *name_fold(const char *path)
{
    char *folded = xmalloc(strlen(path) + 1), *out = folded;

    for (;; path++) {
        size_t len = strcspn(path, "/\\");

        out = fold_component(SLICE(path, len), out);
        path += len;
        *out++ = *path ? '/' : '\0';
        if (!*path)
            return folded;
    }
}

bool name_is_in_git(const char *path)
{
    AUTO_FREE char *folded = name_fold(path);
    struct slice part;

    for (struct slice rest = slice_of(folded); slice_split(&rest, '/', &part);)
        if (slice_is(part, ".git") || slice_is(part, "git~1"))
            return true;
    return false;
}

/* After a name, which may be a link itself, ".." could lead anywhere. */
bool name_link_stays_inside(const char *path, const char *target)
{
    struct slice part;
    size_t depth = 0;

    for (const char *c = path; *c; c++)
        depth += *c == '/';
    for (struct slice rest = slice_of(target); slice_split(&rest, '/', &part);) {
        if (!slice_is(part, ".."))
            depth = part.len && !slice_is(part, ".") ? 0 : depth;
        else if (depth-- == 0)
            return false;
    }
    return *target && *target != '/' && !strchr(target, '\\') && !name_is_in_git(target);
}
