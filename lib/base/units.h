/* Sizes and durations as people write them. */
#pragma once

#include "lib/base/error.h"

#define UNITS_TEXT_SIZE 32

/* "512m", "8g", "1.5 GB", "24KiB" or plain bytes. As in Docker, every unit is a power of 1024. */
int units_parse_size(const char *text, int64_t *bytes, struct error *err);

/* The same, but refuses a plain number too small to have been meant as bytes. */
int units_parse_large_size(const char *text, int64_t *bytes, struct error *err);

/* A timeout: "90s", "30m", "24h", "30d", "2 weeks", or plain seconds. "6M" is refused. */
int units_parse_duration(const char *text, int64_t *ms, struct error *err);

/* For what people count in hours as often as in seconds: any number but 0 needs its unit. */
int units_parse_period(const char *text, int64_t *ms, struct error *err);

/* For the age at which something is deleted: "6m" is refused too, since it may mean months. */
int units_parse_retention(const char *text, int64_t *ms, struct error *err);

/* "1.5 GiB". Returns `text`. */
const char *units_format_size(int64_t bytes, char text[UNITS_TEXT_SIZE]);

/* "2026-01-31T12:00:00.000Z", from milliseconds since the Unix epoch. Returns `text`. */
const char *units_format_time(int64_t ms, char text[UNITS_TEXT_SIZE]);
