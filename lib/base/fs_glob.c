/* Apart from fs.c, since glob brings the C library's name services into a static program. */
#include "lib/base/fs.h"

int fs_glob(const char *folder, const char *pattern, int flags, glob_t *found)
{
    AUTO_BUF struct buf whole = {0};

    for (const char *c = folder; *c; c++)
        buf_printf(&whole, *c == '/' ? "%c" : "\\%c", *c);
    buf_printf(&whole, "/%s", pattern);
    return glob(buf_string(&whole), flags, NULL, found);
}
