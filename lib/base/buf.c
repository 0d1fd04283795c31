#include "lib/base/buf.h"

#include <argz.h>
#include <assert.h>
#include <stdio.h>

#define BUF_FIRST_CAPACITY 64

static size_t limit(const struct buf *buf)
{
    return buf->max ? buf->max : BUF_DEFAULT_MAX;
}

static char *allocation(const struct buf *buf)
{
    return buf->data ? buf->data - buf->consumed : NULL;
}

static void move_to_front(struct buf *buf)
{
    if (!buf->consumed)
        return;
    buf->data = memmove(allocation(buf), buf->data, buf->len);
    buf->capacity += buf->consumed;
    buf->consumed = 0;
}

/* Makes room for `len` bytes in all, and a spare one for buf_string's terminator. */
static bool grow(struct buf *buf, size_t len)
{
    if (len < buf->capacity)
        return true;

    /* Reclaiming alone pays only when it frees more than it moves. */
    bool worthwhile = buf->consumed >= buf->len;
    move_to_front(buf);
    if (worthwhile && len < buf->capacity)
        return true;

    size_t doubled = MAX(buf->capacity * 2, BUF_FIRST_CAPACITY);
    size_t capacity = MAX(MIN(doubled, limit(buf)), len) + 1;
    char *data = capacity ? realloc(buf->data, capacity) : NULL;
    if (!data)
        return false;
    buf->data = data;
    buf->capacity = capacity;
    return true;
}

void buf_free(struct buf *buf)
{
    free(allocation(buf));
    *buf = BUF_LIMITED(buf->max);
}

void buf_clear(struct buf *buf)
{
    buf->len = 0;
    buf->overflowed = false;
    move_to_front(buf);
}

size_t buf_room(const struct buf *buf)
{
    return limit(buf) - MIN(buf->len, limit(buf));
}

char *buf_reserve(struct buf *buf, size_t len)
{
    if (buf->overflowed || len > buf_room(buf) || !grow(buf, buf->len + len)) {
        buf->overflowed = true;
        return NULL;
    }
    return buf->data + buf->len;
}

void buf_commit(struct buf *buf, size_t len)
{
    assert(len < buf->capacity - buf->len);
    buf->len += len;
}

int buf_append(struct buf *buf, struct slice bytes)
{
    char *space = buf_reserve(buf, bytes.len);

    if (!space)
        return -ENOBUFS;
    if (bytes.len)
        memcpy(space, bytes.data, bytes.len);
    buf->len += bytes.len;
    return 0;
}

int buf_puts(struct buf *buf, const char *text)
{
    return buf_append(buf, slice_of(text));
}

int buf_putc(struct buf *buf, char c)
{
    return buf_append(buf, SLICE(&c, 1));
}

int buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    int len = vsnprintf(NULL, 0, format, args);
    va_end(args);

    char *space = buf_reserve(buf, len < 0 ? SIZE_MAX : (size_t)len);
    if (!space)
        return -ENOBUFS;
    va_start(args, format);
    vsnprintf(space, (size_t)len + 1, format, args);
    va_end(args);
    buf->len += (size_t)len;
    return 0;
}

void buf_consume(struct buf *buf, size_t len)
{
    assert(len <= buf->len);
    if (len == 0)
        return;
    buf->data += len;
    buf->len -= len;
    buf->consumed += len;
    buf->capacity -= len;
}

void buf_truncate(struct buf *buf, size_t len)
{
    buf->len = MIN(buf->len, len);
}

const char *buf_string(struct buf *buf)
{
    if (!buf->data)
        return "";
    if (memchr(buf->data, '\0', buf->len))
        return NULL;
    buf->data[buf->len] = '\0';
    return buf->data;
}

int buf_add_string(struct buf *list, struct slice text)
{
    return buf_append(list, text) ?: buf_putc(list, '\0');
}

char **buf_to_vector(const struct buf *list)
{
    size_t count = argz_count(list->data, list->len);
    char **vector = xmalloc((count + 1) * sizeof(*vector) + list->len);

    argz_extract(memcpy(vector + count + 1, buf_slice(list).data, list->len), list->len, vector);
    return vector;
}

int buf_check(const struct buf *buf, const char *what, struct error *err)
{
    if (!buf->overflowed)
        return 0;
    return error_set(err, ENOBUFS, "%s is larger than the limit of %zu bytes", what, limit(buf));
}
