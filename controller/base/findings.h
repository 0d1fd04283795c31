/*
 * What `berth doctor` reports: a JSON array of {check, outcome, detail, fix}. The outcome is "ok",
 * "warning" (Berth works, but less well), "failed" or "skipped"; the middle two have a fix.
 */
#pragma once

#include "lib/json/json.h"

void findings_add(cJSON *findings, const char *check, const char *outcome, const char *fix,
                  const char *format, ...) PRINTF(5);
#define found_ok(findings, check, ...) findings_add(findings, check, "ok", NULL, __VA_ARGS__)
#define found_warning(findings, check, fix, ...)                                                   \
    findings_add(findings, check, "warning", fix, __VA_ARGS__)
#define found_failure(findings, check, fix, ...)                                                   \
    findings_add(findings, check, "failed", fix, __VA_ARGS__)

/* A failure from an error of the form "cause; fix". `fix` serves if it names none. */
void found_error(cJSON *findings, const char *check, const char *fix, const struct error *err);

/* Says that the checks which need `what` were not run. */
#define found_skipped(findings, what)                                                              \
    findings_add(findings, "the rest", "skipped", NULL, "the other checks need %s", what)

/* Judges the room that is left in `where`. */
void found_free_space(cJSON *findings, const char *check, const char *fix, const char *where,
                      int64_t bytes);

int findings_count(const cJSON *findings, const char *outcome);
