/* A list of files with no end is refused at its limit, within the controller's cap on memory. */
#include "controller/features/folder/snapshot.h"
#include "tests/unit/check.h"

#include <malloc.h>
#include <stdio.h>

#define FILES 1000000
#define PATH_BYTES (128 * MIB)
#define HEAP_MAX (256 * MIB)
#define DIGITS 7

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();

    return __sanitizer_get_current_allocated_bytes ? __sanitizer_get_current_allocated_bytes()
                                                   : heap.uordblks + heap.hblkhd;
}

/* Items of each of `kinds` in turn. A path is `folder` and a number. */
struct endless {
    const char *kinds;
    const char *folder;

    struct stream stream;
    struct buf pending;
    size_t sent, kept, heap;
    struct error err;
};

static ssize_t endless_read(struct stream *stream, void *data, size_t size)
{
    struct endless *list = CONTAINER_OF(stream, struct endless, stream);
    char path[PATH_MAX], *number = stpcpy(path, list->folder);

    for (; list->pending.len < size; list->sent++) {
        char kind = list->kinds[list->sent % strlen(list->kinds)];

        snprintf(number, DIGITS + 1, "%07u", (unsigned)(list->sent % (10 * FILES)));
        item_encode(&list->pending,
                    &(struct item){(enum item_kind)kind, {.type = FILE_PLAIN}, .path = path});
    }
    memcpy(data, list->pending.data, size);
    buf_consume(&list->pending, size);
    return list->sent > 2 * FILES ? -ETIME : (ssize_t)size;
}

static void endless_close(struct stream *stream)
{
    buf_free(&CONTAINER_OF(stream, struct endless, stream)->pending);
}

static int take_nothing(UNUSED struct item *item, UNUSED void *context, UNUSED struct error *err)
{
    return 0;
}

static int read_list(void *argument)
{
    static const struct stream_ops ops = {.read = endless_read, .close = endless_close};
    struct endless *list = argument;
    AUTO_STREAM struct stream *stream = &list->stream;
    AUTO_SNAPSHOT struct snapshot snapshot = {0};
    struct wire wire = {.stream = stream};
    const struct items none = {0};

    stream->ops = &ops;
    int r = snapshot_read(&(struct snapshot_source){&wire, &none, &none, GIB, take_nothing, NULL},
                          &snapshot, &list->err);
    list->kept = snapshot.files.count + snapshot.left_out.count + snapshot.repositories.count;
    list->heap = heap_bytes();
    return r;
}

static void assert_refused_after(struct endless list, size_t count)
{
    assert_int_equal(fiber_main(read_list, &list), -E2BIG);
    assert_says(list.err, "more than 1000000 files, or 128 MiB of paths; have git ignore some");
    assert_int_equal(list.kept, count);
    assert_in_range(list.heap, PATH_BYTES / 2, HEAP_MAX);
}

/* With the longest paths that so many can have, which takes the most memory. */
TEST(too_many_files)
{
    AUTO_FREE char *folder = xasprintf("%0*d/", (int)(PATH_BYTES / FILES) - DIGITS - 1, 0);

    assert_refused_after((struct endless){.kinds = "I", .folder = folder}, FILES);
}

TEST(long_paths_of_every_kind_count_together)
{
    AUTO_BUF struct buf folder = {0};

    for (int depth = 0; depth < 256; depth++)
        buf_puts(&folder, "a-long-folder/");
    assert_refused_after((struct endless){.kinds = "fiIr", .folder = buf_string(&folder)},
                         PATH_BYTES / (folder.len + DIGITS));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(too_many_files),
        cmocka_unit_test(long_paths_of_every_kind_count_together),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
