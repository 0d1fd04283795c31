#include "lib/protocol/job_result.h"

void job_result_write(const struct job_result *result, cJSON *object)
{
    json_set(object, "exitCode",
             result->running || result->has_no_status
                 ? cJSON_CreateNull()
                 : cJSON_CreateNumber((double)result->exit_code));
    json_set_bool(object, "timedOut", streq(result->cause, "timeout"));
    if (result->output[0].data)
        json_set_text(object, "stdout", result->output[0]);
    if (result->output[1].data)
        json_set_text(object, "stderr", result->output[1]);
    json_set_int(object, "durationMs", result->duration_ms);
    json_set_bool(object, "running", result->running);
    if (result->id)
        json_set_string(object, "jobId", result->id);
    if (result->cause)
        json_set_string(object, "cause", result->cause);
    if (result->refused)
        json_set_string(object, "refused", result->refused);
}

cJSON *job_result_lost(const char *id)
{
    cJSON *object = cJSON_CreateObject();

    job_result_write(&(struct job_result){.id = id,
                                          .has_no_status = true,
                                          .cause = "lost",
                                          .output = {slice_of(""), slice_of("")}},
                     object);
    return object;
}
