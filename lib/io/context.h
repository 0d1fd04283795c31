/* Stacks, and switching between them: the machinery under lib/fiber. */
#pragma once

#include "lib/base/util.h"

#include <ucontext.h>

/* A zeroed context stands for the thread's own stack. */
struct context {
    ucontext_t registers;
    void *stack;
    size_t stack_size;
    void (*entry)(void);
};

/* `entry` runs at the first switch to the context, and must leave by context_exit. */
void context_init(struct context *context, void (*entry)(void));
void context_release(struct context *context);

/* Unmaps the stacks that context_release has kept for reuse. */
void context_release_spares(void);

void context_switch(struct context *from, struct context *to);
_Noreturn void context_exit(struct context *to);
