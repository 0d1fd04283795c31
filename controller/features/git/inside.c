#include "controller/features/git/inside.h"

#include "lib/base/output.h"

#include <stdio.h>

#define CUT_MARK " [the rest is left out]"
#define STEP_TIMEOUT_MS ((int64_t)2 * 3600 * 1000)
#define REPLY_MAX (256 * KIB)
#define COMPLAINT_MAX 1200

void inside_step_free(struct inside_step *step)
{
    free(TAKE_PTR(step->output));
    free(TAKE_PTR(step->errors));
}

int inside_run(struct workspace *workspace, struct inside_step *step, struct error *err)
{
    AUTO_BUF struct buf params = {0}, reply = BUF_LIMITED(REPLY_MAX);
    AUTO_JSON cJSON *request =
        JSON_OF({"step", json_string(step->name)}, {"url", json_string(step->url->text)},
                {"origin", json_string(step->url->origin)}, {"host", json_string(step->url->host)},
                {"branch", json_string(step->branch)}, {"commit", json_string(step->commit)},
                {"format", json_string(step->object_format)}, {"cwd", json_string(step->cwd)},
                {"remote", json_string(step->remote)}, {"oids", json_string(step->oids)},
                {"_meta", JSON_OF({"progressToken", json_int(1)})});
    AUTO_JSON cJSON *run = NULL;
    SCOPED_TIMEOUT(STEP_TIMEOUT_MS);

    json_print(&params, request);
    repository_of(workspace)->just_fetched += step->just_fetched;
    int r =
        link_call_text(workspace, "berth/git/step", buf_slice(&params), step->progress, &reply, err)
            ?: json_parse(buf_slice(&reply), &run, err);
    repository_of(workspace)->just_fetched -= step->just_fetched;
    if (r < 0)
        return r;
    step->exit_code = json_get_int(run, "exitCode", 1);
    step->output = slice_to_string(slice_trim(slice_of(json_get_string(run, "stdout") ?: "")));
    step->errors = xstrdup(json_get_string(run, "stderr") ?: "");
    return 0;
}

int inside_run_checked(struct workspace *workspace, struct inside_step *step, struct error *err)
{
    int r = inside_run(workspace, step, err);
    if (r < 0 || step->exit_code == 0)
        return r;

    struct slice complaint = slice_trim(output_tail(slice_of(step->errors), COMPLAINT_MAX));
    return error_set(err, EIO, "%.*s", (int)complaint.len, complaint.data);
}

void inside_copy_warning(struct slice output, char warning[GIT_WARNING_MAX])
{
    struct slice kept = slice_head(output, GIT_WARNING_MAX - sizeof(CUT_MARK));

    snprintf(warning, GIT_WARNING_MAX, "%.*s%s", (int)kept.len, kept.data ?: "",
             kept.len < output.len ? CUT_MARK : "");
}
