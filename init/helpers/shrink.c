#include "init/helpers/shrink.h"

#include <malloc.h>
#include <sys/mman.h>

extern char __executable_start, etext; /* NOLINT: the linker's names */

void shrink_process(void)
{
    malloc_trim(0);
    madvise(&__executable_start, (size_t)(&etext - &__executable_start), MADV_DONTNEED);
}
