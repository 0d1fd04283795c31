#include "lib/io/context.h"

#include "lib/base/log.h"

#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define STACK_SIZE (1 * MIB)
#else
#define STACK_SIZE (256 * KIB)
#define __sanitizer_start_switch_fiber(save, stack, size) ((void)(save))
#define __sanitizer_finish_switch_fiber(save, stack, size)                                         \
    ((void)(save), (void)(stack), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

/* A whole number of pages on every architecture. */
#define GUARD_SIZE (64 * KIB)
#define SPARE_STACKS_MAX 8

static void *spare_stacks[SPARE_STACKS_MAX];
static size_t spare_count;

/* The two ends of the switch in progress. */
static struct context *leaving, *entering;

static void *take_stack(void)
{
    if (spare_count)
        return spare_stacks[--spare_count];

    char *guard = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (guard == MAP_FAILED || mprotect(guard, GUARD_SIZE, PROT_NONE) < 0) {
        log_line("cannot allocate a stack: %s", strerror(errno));
        abort();
    }
    return guard + GUARD_SIZE;
}

static void unmap_stack(void *stack)
{
    munmap((char *)stack - GUARD_SIZE, GUARD_SIZE + STACK_SIZE);
}

/* ASan must be told of each switch, and in return says where the thread's own stack lies. */
static void arrive(void *sanitizer_state)
{
    const void *stack = NULL;
    size_t size = 0;

    __sanitizer_finish_switch_fiber(sanitizer_state, &stack, &size);
    if (leaving && !leaving->stack) {
        leaving->stack = (void *)stack;
        leaving->stack_size = size;
    }
}

static void depart(struct context *from, struct context *to, void **sanitizer_state)
{
    leaving = from;
    entering = to;
    __sanitizer_start_switch_fiber(sanitizer_state, to->stack, to->stack_size);
    setcontext(&to->registers);
}

static void begin(void)
{
    arrive(NULL);
    entering->entry();
}

void context_init(struct context *context, void (*entry)(void))
{
    context->stack = take_stack();
    context->stack_size = STACK_SIZE;
    context->entry = entry;
    getcontext(&context->registers);
    context->registers.uc_stack = (stack_t){.ss_sp = context->stack, .ss_size = STACK_SIZE};
    context->registers.uc_link = NULL;
    makecontext(&context->registers, begin, 0);
}

void context_release(struct context *context)
{
    ASAN_UNPOISON_MEMORY_REGION(context->stack, STACK_SIZE);
    if (spare_count < SPARE_STACKS_MAX)
        spare_stacks[spare_count++] = context->stack;
    else
        unmap_stack(context->stack);
}

void context_release_spares(void)
{
    while (spare_count)
        unmap_stack(spare_stacks[--spare_count]);
}

/*
 * Not swapcontext, whose ASan interceptor forgets what is poisoned on the stack that it enters.
 * No call here is marked noreturn, for the same reason.
 */
void context_switch(struct context *from, struct context *to)
{
    void *sanitizer_state = NULL;
    volatile bool resumed = false;

    getcontext(&from->registers);
    if (resumed) {
        arrive(sanitizer_state);
        return;
    }
    resumed = true;
    depart(from, to, &sanitizer_state);
}

void context_exit(struct context *to)
{
    depart(NULL, to, NULL);
    abort();
}
