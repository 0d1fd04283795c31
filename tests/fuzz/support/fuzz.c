#include "tests/fuzz/support/fuzz.h"

#include "lib/base/fs.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <sanitizer/common_interface_defs.h>

#define PIECE_MAX 13

static struct buf copies;

void fuzz_fail(const char *file, int line, const char *condition)
{
    AUTO_FREE char *message = xasprintf("%s:%d: this does not hold: %s", file, line, condition);

#ifdef __SANITIZE_ADDRESS__
    /* This goes where a sanitizer's report does, even when standard error is closed. */
    __sanitizer_report_error_summary(message);
#else
    fd_write_all(STDOUT_FILENO, slice_of(message));
#endif
    abort();
}

void fuzz_run(struct slice input)
{
    fuzz(fuzz_copy(input));
    for (size_t at = 0; at < copies.len; at += sizeof(void *))
        free_pointer(copies.data + at);
    buf_free(&copies);
}

/* Inlined, it makes gcc 12 see a dangling pointer. */
static __attribute__((noinline)) char *keep(char *memory)
{
    buf_append(&copies, SLICE(&memory, sizeof(memory)));
    return memory;
}

struct slice fuzz_copy(struct slice bytes)
{
    return SLICE(memcpy(keep(xmalloc(bytes.len)), bytes.data ?: "", bytes.len), bytes.len);
}

const char *fuzz_string(struct slice bytes)
{
    return keep(strndup(bytes.len ? bytes.data : "", bytes.len));
}

struct slice fuzz_replace(struct slice bytes, const char *from, const char *to)
{
    AUTO_BUF struct buf out = {0};

    for (const char *at; bytes.len && (at = memmem(bytes.data, bytes.len, from, strlen(from)));) {
        buf_append(&out, slice_head(bytes, (size_t)(at - bytes.data)));
        buf_puts(&out, to);
        bytes = slice_skip(bytes, (size_t)(at - bytes.data) + strlen(from));
    }
    buf_append(&out, bytes);
    return fuzz_copy(buf_slice(&out));
}

uint8_t fuzz_take_byte(struct slice *input)
{
    uint8_t byte = input->len ? (uint8_t)input->data[0] : 0;

    *input = slice_skip(*input, 1);
    return byte;
}

struct slice fuzz_take_field(struct slice *input)
{
    struct slice field = SLICE_NONE;

    slice_split(input, '\f', &field);
    return fuzz_copy(field);
}

bool fuzz_has_any(struct slice bytes, const char *characters)
{
    while (*characters && !(bytes.len && memchr(bytes.data, *characters, bytes.len)))
        characters++;
    return *characters;
}

bool fuzz_is_utf8(struct slice bytes)
{
    static pcre2_code *anything;
    static pcre2_match_data *match;

    if (!anything) {
        anything = pcre2_compile((PCRE2_SPTR) "", 0, PCRE2_UTF, &(int){0}, &(size_t){0}, NULL);
        match = pcre2_match_data_create(1, NULL);
    }
    return !bytes.len ||
           pcre2_match(anything, (PCRE2_SPTR)bytes.data, bytes.len, 0, 0, match, NULL) >= 0;
}

bool fuzz_same_tree(const cJSON *a, const cJSON *b)
{
    AUTO_FREE char *first = cJSON_PrintUnformatted(a), *second = cJSON_PrintUnformatted(b);

    return streq(first, second);
}

struct task {
    void (*function)(struct slice input);
    struct slice input;
};

static int run_task(void *argument)
{
    const struct task *task = argument;

    task->function(task->input);
    return 0;
}

void fuzz_in_fiber(void (*function)(struct slice input), struct slice input)
{
    ensure(fiber_main(run_task, &(struct task){function, input}) == 0);
}

struct memory {
    struct stream stream;
    struct slice rest;
    size_t piece;
    struct buf *written;
};

static ssize_t memory_read(struct stream *stream, void *data, size_t size)
{
    struct memory *memory = CONTAINER_OF(stream, struct memory, stream);
    struct slice bytes = slice_head(memory->rest, MIN(size, memory->piece));

    memcpy(data, bytes.data ?: "", bytes.len);
    memory->rest = slice_skip(memory->rest, bytes.len);
    return (ssize_t)bytes.len;
}

static ssize_t memory_write(struct stream *stream, struct slice bytes)
{
    struct memory *memory = CONTAINER_OF(stream, struct memory, stream);

    if (memory->written)
        buf_append(memory->written, bytes);
    return (ssize_t)bytes.len;
}

static void memory_finish(UNUSED struct stream *stream)
{
}

static void memory_close(struct stream *stream)
{
    free(CONTAINER_OF(stream, struct memory, stream));
}

struct stream *fuzz_stream(struct slice bytes, size_t piece, struct buf *written)
{
    static const struct stream_ops ops = {
        .read = memory_read, .write = memory_write, .finish = memory_finish, .close = memory_close};
    struct memory *memory = NEW(struct memory);

    *memory = (struct memory){{.ops = &ops}, bytes, piece, written};
    return &memory->stream;
}

size_t fuzz_piece(struct slice input)
{
    return 1 + input.len % PIECE_MAX;
}
