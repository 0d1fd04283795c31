/* The result of a job, the same whether it ran in an agent or in the controller. */
#pragma once

#include "lib/json/json.h"

struct job_result {
    const char *id; /* NULL if nobody can ask after it */
    bool running;
    bool has_no_status; /* it has ended, and nobody knows how; one that runs has none either */
    int64_t exit_code, duration_ms;
    const char *cause;      /* of its end, if not an exit of its own: "timeout", "lost", ... */
    const char *refused;    /* what the fence refused while it ran, and the remedy; or NULL */
    struct slice output[2]; /* stdout and stderr; SLICE_NONE leaves the field as it is */
};

/* Sets the fields in `object`. */
void job_result_write(const struct job_result *result, cJSON *object);

/* That of a job of which nothing is known any more. */
cJSON *job_result_lost(const char *id);
