#include "lib/linux/shrink.h"

#include "lib/base/util.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>

static int release_constants(struct dl_phdr_info *object, UNUSED size_t size, UNUSED void *unused)
{
    const uintptr_t page = (uintptr_t)getpagesize();

    /* The first segment goes last, since it holds this list. */
    for (size_t i = object->dlpi_phnum; i--;) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr, before = start % page;

        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W))
            madvise((void *)(start - before), before + segment->p_filesz, /* NOLINT */
                    MADV_DONTNEED);
    }
    return 0;
}

void shrink_process(void)
{
    malloc_trim(0);
    dl_iterate_phdr(release_constants, NULL);
}
