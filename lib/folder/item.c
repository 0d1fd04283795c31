#include "lib/folder/item.h"

#include "lib/base/utf8.h"

#include <endian.h>
#include <stdio.h>

struct __attribute__((packed)) header {
    uint8_t kind;
    struct version version, old;
    uint64_t size, stamp; /* most significant byte first, as is the next */
    uint16_t path_len;
};

void version_begin_id(struct sha256_ctx *state, uint64_t size)
{
    char start[32];
    int len = snprintf(start, sizeof(start), "blob %llu", (unsigned long long)size);

    sha256_init(state);
    sha256_update(state, (size_t)len + 1, (const uint8_t *)start);
}

void items_free(struct items *items)
{
    for (size_t i = 0; i < items->count; i++)
        free((char *)items->at[i].path);
    free(items->at);
    *items = (struct items){0};
}

int items_add(struct items *items, const struct item *item, struct error *err)
{
    items->text_bytes += strlen(item->path);
    if (items->count == ITEMS_MAX || items->text_bytes > ITEMS_TEXT_MAX)
        return error_set(err, E2BIG, "there are too many files; have git ignore some");
    if (items->count == items->capacity) {
        items->capacity = MAX(2 * items->capacity, 64);
        items->at = xreallocarray(items->at, items->capacity, sizeof(*item));
    }
    items->at[items->count] = *item;
    items->at[items->count++].path = xstrdup(item->path);
    return 0;
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct item *)a)->path, ((const struct item *)b)->path);
}

static int by_path_and_kind(const void *a, const void *b)
{
    return by_path(a, b)
               ?: (int)((const struct item *)a)->kind - (int)((const struct item *)b)->kind;
}

void items_sort(struct items *items)
{
    if (items->count)
        qsort(items->at, items->count, sizeof(*items->at), by_path_and_kind);
}

const struct item *items_find(const struct items *items, const char *path)
{
    static const struct item absent = {.path = ""};
    const struct item wanted = {.path = path};

    if (!items->count)
        return &absent;
    return bsearch(&wanted, items->at, items->count, sizeof(wanted), by_path) ?: &absent;
}

void wire_free(struct wire *wire)
{
    buf_free(&wire->unsent);
}

void item_encode(struct buf *out, const struct item *item)
{
    struct slice path = slice_head(slice_of(item->path ?: ""), PATH_MAX - 1);
    struct header header = {
        .kind = (uint8_t)item->kind,
        .version = item->version,
        .old = item->old,
        .size = htobe64(item->size),
        .stamp = htobe64(item->stamp),
        .path_len = htobe16((uint16_t)path.len),
    };

    buf_append(out, SLICE(&header, sizeof(header)));
    buf_append(out, path);
}

int wire_flush(struct wire *wire, struct error *err)
{
    int r = stream_write(wire->stream, buf_slice(&wire->unsent)) ?: fiber_share();

    buf_clear(&wire->unsent);
    return r < 0 ? error_sys(err, r, "the copy was cut short") : 0;
}

int wire_put_bytes(struct wire *wire, struct slice bytes, struct error *err)
{
    if (buf_append(&wire->unsent, bytes) < 0)
        return buf_check(&wire->unsent, "a file", err);
    return wire->unsent.len < ITEM_CHUNK ? 0 : wire_flush(wire, err);
}

int wire_put(struct wire *wire, const struct item *item, struct error *err)
{
    item_encode(&wire->unsent, item);
    return wire_put_bytes(wire, slice_of(""), err);
}

int wire_end(struct wire *wire, int result, struct error *err)
{
    struct item last = {result < 0 ? ITEM_FAILED : ITEM_END,
                        .path = result < 0 ? err->message : ""};

    item_encode(&wire->unsent, &last);
    int r = wire_flush(wire, result < 0 ? IGNORE_ERROR : err);
    return result < 0 ? result : r;
}

/* Peeking fills the stream's buffer, so that many small items cost one read. */
int wire_get_bytes(struct wire *wire, void *data, size_t size, struct error *err)
{
    if (!size)
        return 0;

    int r = stream_peek(wire->stream, &(struct slice){0});
    if (r >= 0)
        r = stream_read_exact(wire->stream, data, size);
    if (r > 0 && (r = fiber_share()) == 0)
        return 0;
    return error_sys(err, r ?: -EPIPE, "the copy was cut short");
}

int wire_get(struct wire *wire, struct item *item, struct error *err)
{
    struct header header = {0};

    int r = wire_get_bytes(wire, &header, sizeof(header), err);
    if (r < 0)
        return r;
    size_t len = be16toh(header.path_len);
    if (len >= PATH_MAX || header.version.type > FILE_LINK || header.old.type > FILE_LINK ||
        be64toh(header.size) > INT64_MAX)
        return error_set(err, EPROTO, "a list of files is malformed");
    if ((r = wire_get_bytes(wire, wire->path, len, err)) < 0)
        return r;
    wire->path[len] = '\0';
    if (strlen(wire->path) != len)
        return error_set(err, EPROTO, "a list of files is malformed");

    if (header.kind == ITEM_FAILED) {
        utf8_mask_controls(wire->path, len, "");
        return error_set(err, EREMOTE, "%s", wire->path);
    }
    *item = (struct item){header.kind,          header.version,        header.old,
                          be64toh(header.size), be64toh(header.stamp), wire->path};
    return header.kind != ITEM_END;
}

int wire_get_all(struct wire *wire, struct items *items, struct error *err)
{
    struct item item;
    int r;

    while ((r = wire_get(wire, &item, err)) > 0)
        if ((r = items_add(items, &item, err)) < 0)
            break;
    return r;
}
