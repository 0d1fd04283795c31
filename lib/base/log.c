#include "lib/base/log.h"

#include "lib/base/utf8.h"

#include <stdio.h>

#define LOG_LINE_MAX 4096

void log_line(const char *format, ...)
{
    char line[LOG_LINE_MAX];
    int saved = errno;
    va_list args;

    snprintf(line, sizeof(line), "%s: ", program_invocation_short_name);
    size_t len = strlen(line);
    va_start(args, format);
    vsnprintf(line + len, sizeof(line) - len, format, args);
    va_end(args);

    len = strlen(line);
    utf8_mask_controls(line, len, "");
    line[len++] = '\n';
    UNUSED ssize_t written = write(STDERR_FILENO, line, len);
    errno = saved;
}
