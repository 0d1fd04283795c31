/*
 * Ownership helpers and small allocations.
 *
 * A variable marked AUTO_* is released when it leaves scope. TAKE_PTR and TAKE_FD move a value out
 * of such a variable, which is how ownership is handed on. Destructors accept NULL and -1.
 */
#pragma once

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* For strspn. */
#define LOWER_CASE_AND_DIGITS "abcdefghijklmnopqrstuvwxyz0123456789"
#define LETTERS_AND_DIGITS LOWER_CASE_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UNUSED __attribute__((unused))
#define CLEANUP(function) __attribute__((cleanup(function)))

/* After DEFINE_AUTO(struct job *, job_free), `AUTO(job_free) struct job *job` frees itself. */
#define DEFINE_AUTO(type, destructor)                                                              \
    static inline void destructor##_auto(__typeof__(type) *variable)                               \
    {                                                                                              \
        if (*variable)                                                                             \
            (void)destructor(*variable);                                                           \
    }
#define AUTO(destructor) CLEANUP(destructor##_auto)
#define AUTO_FREE CLEANUP(free_pointer)
#define AUTO_CLOSE CLEANUP(fd_close)

#define TAKE_VALUE(variable, empty)                                                                \
    ({                                                                                             \
        __typeof__(variable) taken_ = (variable);                                                  \
        (variable) = (empty);                                                                      \
        taken_;                                                                                    \
    })
#define TAKE_PTR(variable) TAKE_VALUE(variable, NULL)
#define TAKE_FD(variable) TAKE_VALUE(variable, -1)

#ifndef TAILQ_FOREACH_SAFE
#define TAILQ_FOREACH_SAFE(item, head, field, next)                                                \
    for ((item) = TAILQ_FIRST(head); (item) && ((next) = TAILQ_NEXT(item, field), true);           \
         (item) = (next))
#endif

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

/* Closes *fd if it is open and sets it to -1. Keeps errno. */
static inline void fd_close(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

/* NULL equals only NULL. */
static inline bool streq(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* Returns what follows `prefix` in `text`, or NULL. */
static inline const char *skip_prefix(const char *text, const char *prefix)
{
    size_t len = strlen(prefix);

    return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

/* If `path` is `folder` or lies below it, returns the rest: "" or "/more". Only text is compared.
 */
const char *skip_folder(const char *path, const char *folder);

/* The value for `name` in NAME=value strings that end with NULL; or NULL. */
const char *assigned_value(char *const *assignments, const char *name);

/*
 * These abort when memory runs out, so they are for sizes that the program bounds. Anything whose
 * size a peer chooses goes in a struct buf, and init, which must never exit, uses neither.
 */
void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text); /* NULL gives NULL */
char *xasprintf(const char *format, ...) PRINTF(1) __attribute__((returns_nonnull));
char *xvasprintf(const char *format, va_list args)
    __attribute__((format(printf, 1, 0), returns_nonnull));
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

/* The monotonic clock, and the time since the Unix epoch. */
int64_t now_us(void);
int64_t now_ms(void);
int64_t wall_ms(void);

/* Fills `text` with size - 1 random hex digits and a terminator. */
void random_hex(char *text, size_t size);
