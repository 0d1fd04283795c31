#include "controller/features/git/result.h"

#include "controller/serve/host_job.h"

void git_result_set(struct call *call, int64_t exit_code, struct slice output, struct slice errors,
                    int64_t started_at)
{
    json_set_int(call->result, "exitCode", exit_code);
    json_set_bool(call->result, "timedOut", false);
    json_set_text(call->result, "stdout", output);
    json_set_text(call->result, "stderr", errors);
    json_set_int(call->result, "durationMs", now_ms() - started_at);
    json_set_bool(call->result, "running", false);
    json_set_string(call->result, "jobId", host_job_id(call));
}
