#include "controller/base/findings.h"

#include "lib/base/units.h"

/* One image that is pulled inside, or one project's dependencies, can take the first. */
#define SPACE_NEEDED ((int64_t)GIB)
#define SPACE_ADVISED ((int64_t)(5 * GIB))

void findings_add(cJSON *findings, const char *check, const char *outcome, const char *fix,
                  const char *format, ...)
{
    va_list args;

    va_start(args, format);
    AUTO_FREE char *detail = xvasprintf(format, args);
    va_end(args);
    JSON_SET(json_append_object(findings), {"check", json_string(check)},
             {"outcome", json_string(outcome)}, {"detail", json_string(detail)},
             {"fix", fix ? json_string(fix) : NULL});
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

void found_free_space(cJSON *findings, const char *check, const char *fix, const char *where,
                      int64_t bytes)
{
    char size[UNITS_TEXT_SIZE];

    units_format_size(bytes, size);
    if (bytes >= SPACE_ADVISED)
        found_ok(findings, check, "%s free in %s", size, where);
    else
        findings_add(findings, check, bytes < SPACE_NEEDED ? "failed" : "warning", fix,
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
