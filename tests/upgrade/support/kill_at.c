/*
 * Preloaded into a controller, kills it just before change number KILL_AT to any database.
 * strace's fault injection counts for each thread apart, and queries run on several.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static void count_change(void)
{
    static atomic_long changes;

    if (++changes == strtol(getenv("KILL_AT") ?: "0", NULL, 10))
        raise(SIGKILL);
}

#define PASS_ON(name, ...) (count_change(), ((typeof(name) *)dlsym(RTLD_NEXT, #name))(__VA_ARGS__))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset)
{
    return PASS_ON(pwrite64, fd, data, size, offset);
}

int ftruncate64(int fd, off64_t size)
{
    return PASS_ON(ftruncate64, fd, size);
}

int fsync(int fd)
{
    return PASS_ON(fsync, fd);
}

int fdatasync(int fd)
{
    return PASS_ON(fdatasync, fd);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
