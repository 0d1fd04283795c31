#include "agent/code/folders.h"

#include "agent/settings.h"
#include "lib/base/fs.h"

#include <sys/stat.h>

#define SPARE_WORKSPACE "/tmp/workspace"
#define SPARE_HOME "/tmp/home"

static bool is_replaced(const char *folder, const char *spare)
{
    return folder && access(folder, W_OK) < 0 && errno == EROFS &&
           (mkdir(spare, 0700) == 0 || errno == EEXIST);
}

static bool is_empty(const char *folder)
{
    CLEANUP(globfree) glob_t found = {0};

    return fs_glob(folder, "*", GLOB_NOSORT, &found) == GLOB_NOMATCH;
}

void folders_make_writable(void)
{
    /* A workspace with files in it was mounted read-only on purpose. */
    if (is_empty(settings.workspace_dir) && is_replaced(settings.workspace_dir, SPARE_WORKSPACE))
        strcpy(settings.workspace_dir, SPARE_WORKSPACE);
    if (is_replaced(getenv("HOME"), SPARE_HOME))
        setenv("HOME", SPARE_HOME, true);
}
