#include "lib/base/units.h"

#include <stdio.h>
#include <time.h>

/* Far below where a double stops being exact, or a sum of two such values overflows. */
#define QUANTITY_MAX 1e15

#define DAYS_IN_MONTH 30

struct unit {
    const char *spellings[5];
    double factor;
};

/* What follows the number that `text` begins with, or NULL if it has none. */
static const char *take_number(const char *text, double *number)
{
    size_t digits = strspn(text, "0123456789.");
    char *end;

    *number = strtod(text, &end);
    return digits && end == text + digits ? end + strspn(end, " ") : NULL;
}

static bool parse(const char *text, const struct unit *units, int64_t *value)
{
    double number;
    const char *word = take_number(text, &number);

    for (const struct unit *unit = units; word && unit->factor > 0; unit++) {
        for (size_t i = 0; i < ARRAY_SIZE(unit->spellings) && unit->spellings[i]; i++) {
            if (strcasecmp(word, unit->spellings[i]) == 0 &&
                number * unit->factor <= QUANTITY_MAX) {
                *value = (int64_t)(number * unit->factor);
                return true;
            }
        }
    }
    return false;
}

int units_parse_size(const char *text, int64_t *bytes, struct error *err)
{
    static const struct unit units[] = {
        {{"", "b"}, 1},
        {{"k", "kb", "ki", "kib"}, 0x1p10},
        {{"m", "mb", "mi", "mib"}, 0x1p20},
        {{"g", "gb", "gi", "gib"}, 0x1p30},
        {{"t", "tb", "ti", "tib"}, 0x1p40},
        {{NULL}, 0},
    };

    if (!parse(text, units, bytes))
        return error_set(err, EINVAL, "\"%s\" is not a size such as 512m or 8g", text);
    return 0;
}

int units_parse_large_size(const char *text, int64_t *bytes, struct error *err)
{
    double number;

    if (streq(take_number(text, &number), "") && number > 0 && number < (double)MIB)
        return error_set(err, EINVAL,
                         "\"%s\" has no unit; write %.15gg for gigabytes or %.15gm for megabytes",
                         text, number, number);
    return units_parse_size(text, bytes, err);
}

static int minutes_or_months(const char *text, double number, struct error *err)
{
    return error_set(err, EINVAL,
                     "\"%s\" could be months or minutes; write %.15gd for months or %.15gmin for "
                     "minutes",
                     text, number * DAYS_IN_MONTH, number);
}

int units_parse_duration(const char *text, int64_t *ms, struct error *err)
{
    static const struct unit units[] = {
        {{"ms"}, 1},
        {{"", "s", "sec", "second", "seconds"}, 1e3},
        {{"m", "min", "mins", "minute", "minutes"}, 60e3},
        {{"h", "hr", "hrs", "hour", "hours"}, 3600e3},
        {{"d", "day", "days"}, 86400e3},
        {{"w", "week", "weeks"}, 7 * 86400e3},
        {{NULL}, 0},
    };
    double number;

    if (streq(take_number(text, &number), "M"))
        return minutes_or_months(text, number, err);
    if (!parse(text, units, ms))
        return error_set(err, EINVAL, "\"%s\" is not a duration such as 90s, 30min, 24h or 7d",
                         text);
    return 0;
}

int units_parse_period(const char *text, int64_t *ms, struct error *err)
{
    double number;

    if (streq(take_number(text, &number), "") && number > 0)
        return error_set(err, EINVAL,
                         "\"%s\" has no unit; write %.15gh for hours, %.15gmin for minutes or "
                         "%.15gs for seconds",
                         text, number, number, number);
    return units_parse_duration(text, ms, err);
}

int units_parse_retention(const char *text, int64_t *ms, struct error *err)
{
    double number;
    const char *unit = take_number(text, &number);

    if (streq(unit, "") && number > 0)
        return error_set(err, EINVAL,
                         "\"%s\" has no unit; write %.15gd for days or %.15gh for hours", text,
                         number, number);
    if (streq(unit, "m") && number > 0)
        return minutes_or_months(text, number, err);
    return units_parse_duration(text, ms, err);
}

const char *units_format_size(int64_t bytes, char text[UNITS_TEXT_SIZE])
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;

    for (; amount >= 1024 && unit + 1 < ARRAY_SIZE(names); unit++)
        amount /= 1024;
    int decimals = amount < 100 && amount != (double)(int64_t)amount;
    snprintf(text, UNITS_TEXT_SIZE, "%.*f %s", decimals, amount, names[unit]);
    return text;
}

const char *units_format_time(int64_t ms, char text[UNITS_TEXT_SIZE])
{
    time_t seconds = ms / 1000;
    struct tm utc = {0};

    gmtime_r(&seconds, &utc);
    size_t len = strftime(text, UNITS_TEXT_SIZE, "%Y-%m-%dT%H:%M:%S", &utc);
    snprintf(text + len, UNITS_TEXT_SIZE - len, ".%03dZ", (int)(ms % 1000));
    return text;
}
