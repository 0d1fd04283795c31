#include "lib/base/util.h"

#include <stdio.h>
#include <sys/random.h>
#include <time.h>

const char *skip_folder(const char *path, const char *folder)
{
    size_t len = strlen(folder);

    while (len && folder[len - 1] == '/')
        len--;
    return strncmp(path, folder, len) == 0 && (!path[len] || path[len] == '/') ? path + len : NULL;
}

const char *assigned_value(char *const *assignments, const char *name)
{
    for (; *assignments; assignments++) {
        const char *rest = skip_prefix(*assignments, name);
        if (rest && *rest == '=')
            return rest + 1;
    }
    return NULL;
}

static void *must_exist(void *allocation)
{
    if (!allocation) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return allocation;
}

void *xmalloc(size_t size)
{
    return must_exist(malloc(MAX(size, 1)));
}

void *xcalloc(size_t count, size_t size)
{
    return must_exist(calloc(MAX(count, 1), size));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return must_exist(reallocarray(old, MAX(count, 1), size));
}

char *xstrdup(const char *text)
{
    return text ? must_exist(strdup(text)) : NULL;
}

char *xvasprintf(const char *format, va_list args)
{
    char *text;

    return must_exist(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    return text;
}

static int64_t clock_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int64_t now_us(void)
{
    return clock_us(CLOCK_MONOTONIC);
}

int64_t now_ms(void)
{
    return now_us() / 1000;
}

int64_t wall_ms(void)
{
    return clock_us(CLOCK_REALTIME) / 1000;
}

void random_hex(char *text, size_t size)
{
    size_t len = size - 1;

    for (size_t filled = 0; filled < len;) {
        ssize_t n = getrandom(text + filled, len - filled, 0);

        if (n < 0 && errno != EINTR)
            abort(); /* there is no safe value to return in place of a secret */
        if (n > 0)
            filled += (size_t)n;
    }
    for (size_t i = 0; i < len; i++)
        text[i] = "0123456789abcdef"[text[i] & 0xf];
    text[len] = '\0';
}
