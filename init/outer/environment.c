#include "init/outer/environment.h"

#include "lib/linux/procfs.h"

/* The kernel lays the variables out one after the other, each with its NUL. */
static const char *first, *last;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
typedef int start_function(void *main, int argc, char **argv, void *init, void *fini,
                           void *loader_fini, void *stack_end);
start_function __real___libc_start_main, __wrap___libc_start_main;

/*
 * The first code to run, before even relocation. The variables follow the arguments' NULL, whose
 * bytes serve as an empty string. Their text stays where the kernel shows it.
 */
__attribute__((no_stack_protector, no_sanitize("address", "undefined"))) int
__wrap___libc_start_main(void *main, int argc, char **argv, void *init, void *fini,
                         void *loader_fini, void *stack_end)
{
    first = argv[argc + 1];
    for (char **variable = &argv[argc + 1]; *variable; variable++) {
        last = *variable;
        *variable = (char *)&argv[argc];
    }
    return __real___libc_start_main(main, argc, argv, init, fini, loader_fini, stack_end);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static struct slice saved(void)
{
    return first ? SLICE(first, (size_t)(last - first) + strlen(last)) : SLICE_NONE;
}

int environment_restore(struct error *err)
{
    struct slice variable;

    clearenv();
    for (struct slice rest = saved(); slice_split(&rest, '\0', &variable);)
        if (slice_contains(variable, "=") && putenv((char *)variable.data) != 0)
            return error_errno(err, "cannot set the environment");
    return 0;
}

struct slice environment_find(const char *name)
{
    return procfs_variable(saved(), name);
}
