/* cmocka, with what it needs before it, and assertions on Berth's own types. */
#pragma once

#include "lib/base/buf.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* A string literal's bytes, NULs included. */
#define BYTES(literal) SLICE(literal, sizeof(literal) - 1)

#define TEST(name) static void name(UNUSED void **state)

#define assert_slice(actual, literal)                                                              \
    do {                                                                                           \
        struct slice actual_ = (actual);                                                           \
        if (!slice_equal(actual_, BYTES(literal)))                                                 \
            fail_msg("got \"%.*s\", not \"%s\"", SLICE_ARG(actual_), literal);                     \
    } while (0)

#define assert_says(err, words)                                                                    \
    do {                                                                                           \
        if (!strstr((err).message, words))                                                         \
            fail_msg("\"%s\" does not say \"%s\"", (err).message, words);                          \
    } while (0)
