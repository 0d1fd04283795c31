/*
 * The one error rule: a function that can fail returns a negative errno and leaves a sentence in
 * the caller's struct error. Callers pass both up, adding context where it helps, and the edge (a
 * tool result, a CLI verb, a log line) reports it once. Outputs are set only on success.
 *
 * A message names the cause and, where there is one, the fix. Primitives whose errno says it all
 * (a read, a wait) take no struct error.
 */
#pragma once

#include "lib/base/util.h"

#define ERROR_MESSAGE_MAX 2048

struct error {
    char message[ERROR_MESSAGE_MAX];
};

/* In place of `err`, for a caller that has no use for the message. */
#define IGNORE_ERROR (&(struct error){""})

/* The arguments may include err->message itself. `cause` is an errno to append, or 0. */
void error_format(struct error *err, int cause, const char *format, ...) PRINTF(3);

/* Takes an errno of either sign. Never returns success. */
static inline int error_code(int code)
{
    if (code < 0)
        return code;
    int negated = -code;
    return negated < 0 ? negated : -EIO;
}

/* Each of these is an expression whose value is the negative errno to return. */

/* "<message>" */
#define error_set(err, code, ...) (error_format(err, 0, __VA_ARGS__), error_code(code))

/* "<message>: <strerror(code)>" */
#define error_sys(err, code, ...)                                                                  \
    ({                                                                                             \
        int code_ = error_code(code);                                                              \
        error_format(err, -code_, __VA_ARGS__);                                                    \
        code_;                                                                                     \
    })

/* "<message>: <strerror(errno)>" */
#define error_errno(err, ...) error_sys(err, errno, __VA_ARGS__)

/* "<message>: <the message that err already held>" */
#define error_wrap(err, code, format, ...)                                                         \
    error_set(err, code, format ": %s", ##__VA_ARGS__, (err)->message)
