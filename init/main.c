/*
 * The two halves of init are one file with two names, so that a workstation holds one C library
 * for both. As berth-outer it may have the host's privilege, so in doubt it is not berth-init.
 */
#include "init/inner.h"
#include "init/outer/environment.h"
#include "init/outer/outer.h"
#include "lib/base/log.h"

#include <sys/auxv.h>

static bool names_outer(const char *path)
{
    return streq(basename(path), "berth-outer");
}

int main(int argc, char *argv[])
{
    const char *called = (const char *)getauxval(AT_EXECFN); /* NOLINT */
    AUTO_FREE char *path = realpath(called, NULL);
    struct error err;

    if (!path || names_outer(path) || names_outer(called))
        return outer_main(path, argc, argv);
    if (environment_restore(&err) == 0)
        return inner_main(argc, (const char *const *)argv);
    log_line("%s", err.message);
    return EXIT_FAILURE;
}
