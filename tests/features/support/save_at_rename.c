/*
 * Preloaded into a command, plays an owner who saves each file named "saved-…" just before the
 * first call that would take or give that name. With FILE_SYSTEM=nfs, a rename can have no flags.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEXT(name) ((typeof(name) *)dlsym(RTLD_NEXT, #name))

static void save_once(int folder, const char *name)
{
    static char saved[256];

    if (strncmp(name, "saved-", strlen("saved-")) != 0 || strchr(name, '~') || strstr(saved, name))
        return;
    snprintf(saved + strlen(saved), sizeof(saved) - strlen(saved), "%s/", name);
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    if (dprintf(fd, "mine\n") < 0 || close(fd) < 0)
        abort();
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags)
{
    if (flags && strcmp(getenv("FILE_SYSTEM") ?: "", "nfs") == 0) {
        errno = EINVAL;
        return -1;
    }
    save_once(from_folder, from);
    save_once(to_folder, to);
    return NEXT(renameat2)(from_folder, from, to_folder, to, flags);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
    return renameat2(from_folder, from, to_folder, to, 0);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags)
{
    save_once(to_folder, to);
    return NEXT(linkat)(from_folder, from, to_folder, to, flags);
}

int unlinkat(int folder, const char *name, int flags)
{
    save_once(folder, name);
    return NEXT(unlinkat)(folder, name, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
