#include "init/outer/layers.h"

#include "lib/base/log.h"
#include "lib/linux/overlay_marks.h"
#include "lib/protocol/outer.h"

#include <sys/xattr.h>

/* A journal keeps changes of attributes in their order, so none has to wait for the disk. */
static int note(const char *step, struct error *err)
{
    return lsetxattr(OUTER_DOCKER, step, "", 0, 0) < 0 ? error_errno(err, "cannot set %s", step)
                                                       : 0;
}

void layers_convert(void)
{
    struct error err;

    if (overlay_has_mark(OUTER_DOCKER, MARKS_RENAMED))
        return;
    int r = note(MARKS_BEGUN, &err)
                ?: overlay_rename_marks(OUTER_DOCKER, MARKS_PRIVILEGED, MARKS_INSIDE, &err);
    if (r < 0 || note(MARKS_RENAMED, &err) < 0)
        log_line("Docker's layers: %s", err.message);
}
