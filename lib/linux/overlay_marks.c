#include "lib/linux/overlay_marks.h"

#include <limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#define VOLUME_LEVEL 3 /* volumes/NAME/_data */

static const char *const marks[] = {"opaque", "redirect", "metacopy"};

bool overlay_has_mark(const char *path, const char *name)
{
    return lgetxattr(path, name, NULL, 0) >= 0;
}

static int rename_mark(const char *path, const char *mark, const char *from, const char *to)
{
    AUTO_FREE char *old = xasprintf("%s%s", from, mark), *new = xasprintf("%s%s", to, mark);
    char value[PATH_MAX];

    ssize_t len = lgetxattr(path, old, value, sizeof(value));
    if (len < 0)
        return errno == ENODATA ? 0 : -errno;
    return lsetxattr(path, new, value, (size_t)len, 0) < 0 || lremovexattr(path, old) < 0 ? -errno
                                                                                          : 0;
}

static int rename_marks_of(const FTSENT *entry, const char *from, const char *to)
{
    int r = 0;

    if ((entry->fts_info != FTS_D && entry->fts_info != FTS_F) ||
        llistxattr(entry->fts_accpath, NULL, 0) == 0)
        return -entry->fts_errno;
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(marks); i++)
        r = rename_mark(entry->fts_accpath, marks[i], from, to);
    return r;
}

/* Layers in there are those of a rootless engine, which is in a user namespace on either side. */
static bool is_users_volume(const FTSENT *entry)
{
    return entry->fts_level == VOLUME_LEVEL && entry->fts_info == FTS_D &&
           streq(entry->fts_name, "_data") && entry->fts_statp->st_uid != 0;
}

int overlay_rename_marks(const char *folder, const char *from, const char *to, struct error *err)
{
    AUTO(fts_close)
    FTS *walk = fts_open((char *[]){(char *)folder, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);

    for (FTSENT *entry; walk && (errno = 0, entry = fts_read(walk));) {
        int r = is_users_volume(entry) ? fts_set(walk, entry, FTS_SKIP)
                                       : rename_marks_of(entry, from, to);
        if (r < 0)
            return error_sys(err, r, "cannot convert %s", entry->fts_path);
    }
    return errno ? error_errno(err, "cannot read %s", folder) : 0;
}
