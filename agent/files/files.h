/* What the file tools share. */
#pragma once

#include "agent/files/text.h"
#include "agent/tools.h"

#define PARAM_FILE_PATH                                                                            \
    {                                                                                              \
        .name = "path", .type = PARAM_STRING, .required = true,                                    \
        .description = "From /workspace, or absolute."                                             \
    }
#define PARAM_EXPECTED_SHA256                                                                      \
    {                                                                                              \
        .name = "expected_sha256", .type = PARAM_STRING,                                           \
        .description = "Fail unless the file still has this hash."                                 \
    }

#define PARAM_GLOB                                                                                 \
    {                                                                                              \
        .name = "glob", .type = PARAM_STRING, .description = "Such as *.py or src/**/*.{c,h}"      \
    }
#define FILES_ENCODINGS CHOICES("utf8", "utf-8", "base64")

/* After this long, a listing or a search answers with what it has. */
#define FILES_SEARCH_MS ((TOOL_WAIT_SECONDS - 5) * 1000)

/* Offloads work that changes files. Calls take turns, so only one holds files in memory. */
int files_offload_change(fiber_work *work, struct call *call, struct error *err);

/* Adds `sha256` to the result. */
void files_report_hash(struct call *call, struct slice bytes);

/* Adds `encoding` to the result, unless it is UTF-8 and the caller named no charset. */
void files_report_encoding(struct call *call, struct text_encoding encoding);

/* Sorts an array of objects by `path`, and then by `line` and `offset`. */
void files_sort_by_path(cJSON *array);
