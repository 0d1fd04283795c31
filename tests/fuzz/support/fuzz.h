/*
 * What fuzz targets share. A target defines fuzz(), which checks what must hold for any input and
 * aborts if it does not. libfuzzer.c feeds it new inputs, and replay.c those in seeds/TARGET.
 */
#pragma once

#include "lib/io/stream.h"
#include "lib/json/json.h"

void fuzz(struct slice input);

#define ensure(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
void fuzz_fail(const char *file, int line, const char *condition) __attribute__((noreturn));

/* Runs the target on a copy of `input`, and then frees the copies made meanwhile. */
void fuzz_run(struct slice input);

/* A copy with nothing around it, so that ASan sees a read past either end. */
struct slice fuzz_copy(struct slice bytes);

/* A copy as a C string, up to the first NUL. */
const char *fuzz_string(struct slice bytes);

/* A copy with `to` in place of each `from`. */
struct slice fuzz_replace(struct slice bytes, const char *from, const char *to);

/* These take from the front of the input. A field ends at a form feed. */
uint8_t fuzz_take_byte(struct slice *input);
struct slice fuzz_take_field(struct slice *input);

bool fuzz_has_any(struct slice bytes, const char *characters);

/* By PCRE2's judgement, since lib/base/utf8.c is under test. */
bool fuzz_is_utf8(struct slice bytes);

/* Whether they print alike, which unlike cJSON_Compare takes linear time. */
bool fuzz_same_tree(const cJSON *a, const cJSON *b);

/* Anything that reads a stream needs a fiber. */
void fuzz_in_fiber(void (*function)(struct slice input), struct slice input);

/* Gives `bytes`, at most `piece` at a time, and appends what it is sent to `written`, if any. */
struct stream *fuzz_stream(struct slice bytes, size_t piece, struct buf *written);

/* The size of a small piece, which varies with the input. */
size_t fuzz_piece(struct slice input);
