#include "lib/base/error.h"

#include <stdio.h>

void error_format(struct error *err, int cause, const char *format, ...)
{
    char text[ERROR_MESSAGE_MAX];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);

    size_t len = strlen(text);
    if (cause)
        snprintf(text + len, sizeof(text) - len, ": %s", strerror(cause));
    memcpy(err->message, text, strlen(text) + 1);
}
