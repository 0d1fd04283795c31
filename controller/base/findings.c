#include "controller/base/findings.h"

#include "lib/base/units.h"

/* One image that is pulled inside, or one project's dependencies, can take the first. */
#define SPACE_NEEDED ((int64_t)GIB)
#define SPACE_ADVISED ((int64_t)(5 * GIB))

/* Takes `detail`. */
static void add(cJSON *findings, const char *check, const char *outcome, const char *fix,
                char *detail)
{
    cJSON *finding = json_append_object(findings);

    json_set_string(finding, "check", check);
    json_set_string(finding, "outcome", outcome);
    json_set_string(finding, "detail", detail);
    if (fix)
        json_set_string(finding, "fix", fix);
    free(detail);
}

void found_ok(cJSON *findings, const char *check, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add(findings, check, "ok", NULL, xvasprintf(format, args));
    va_end(args);
}

void found_warning(cJSON *findings, const char *check, const char *fix, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add(findings, check, "warning", fix, xvasprintf(format, args));
    va_end(args);
}

void found_failure(cJSON *findings, const char *check, const char *fix, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add(findings, check, "failed", fix, xvasprintf(format, args));
    va_end(args);
}

void found_error(cJSON *findings, const char *check, const char *fix, const struct error *err)
{
    const char *end = strstr(err->message, "; ");
    int len = end ? (int)(end - err->message) : ERROR_MESSAGE_MAX;

    /* Errors are written for an assistant to pass on, and here the owner is the reader. */
    if (end)
        fix = skip_prefix(end, "; the owner must ") ?: end + strlen("; ");
    found_failure(findings, check, fix, "%.*s", len, err->message);
}

void found_skipped(cJSON *findings, const char *what)
{
    add(findings, "the rest", "skipped", NULL, xasprintf("the other checks need %s", what));
}

void found_free_space(cJSON *findings, const char *check, const char *fix, const char *where,
                      int64_t bytes)
{
    char size[UNITS_TEXT_SIZE];

    units_format_size(bytes, size);
    if (bytes >= SPACE_ADVISED)
        found_ok(findings, check, "%s free in %s", size, where);
    else
        (bytes < SPACE_NEEDED ? found_failure : found_warning)(findings, check, fix,
                                                               "only %s free in %s", size, where);
}

int findings_count(const cJSON *findings, const char *outcome)
{
    const cJSON *finding;
    int count = 0;

    cJSON_ArrayForEach(finding, findings)
        count += streq(json_get_string(finding, "outcome"), outcome);
    return count;
}
