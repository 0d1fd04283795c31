/* The tools of code sessions. They answer in text blocks and not in JSON. */
#include "agent/tools.h"

#include "agent/code/execution.h"
#include "agent/code/modules.h"
#include "agent/exec/report.h"
#include "agent/exec/wait.h"
#include "agent/picture/picture.h"
#include "agent/settings.h"
#include "lib/base/units.h"

#define SESSION_ID_MAX 128
#define TIMEOUT_SECONDS_MAX 86400

#define PARAM_CODE_WORKSPACE                                                                       \
    {                                                                                              \
        .name = "workspace_id", .type = PARAM_STRING, .routing = true,                             \
        .description = "Default: scratch."                                                         \
    }
#define PARAMS_OF_CODE                                                                             \
    {"language", PARAM_STRING, .required = true, .choices = CHOICES(LANGUAGE_NAMES)},              \
        {"code", PARAM_BYTES, .required = true}, {"session_id", .type = PARAM_STRING},             \
        {"filename", .type = PARAM_STRING},                                                        \
        {"save", PARAM_BOOL, .description = "Store as filename, for later code to import."},       \
        PARAM_CODE_WORKSPACE

static int parse_session_id(const struct call *call, const char **id, struct error *err)
{
    *id = arg_string(call, "session_id") ?: SESSION_DEFAULT;
    if (strlen(*id) > SESSION_ID_MAX)
        return error_set(err, EINVAL, "session_id may have at most %d bytes", SESSION_ID_MAX);
    return 0;
}

static int parse_code(const struct call *call, const struct language *language,
                      struct execution *execution, struct error *err)
{
    const char *filename = arg_string(call, "filename");
    struct slice code = arg_bytes(call, "code");
    char limit[UNITS_TEXT_SIZE];

    if (code.len > (size_t)settings.max_file_bytes)
        return error_set(err, EFBIG, "code is larger than MAX_FILE_BYTES (%s)",
                         units_format_size(settings.max_file_bytes, limit));
    buf_append(&execution->code, code);
    execution->save = arg_bool(call, "save");
    if (!filename)
        return execution->save ? error_set(err, EINVAL, "save needs a filename") : 0;
    execution->path = NEW(struct path);
    return modules_path(language, filename, execution->path, err);
}

/* Returns once the job has ended, or the call has waited as long as a call may. */
static int carry_out(struct call *call, struct execution *execution, bool reset, struct error *err)
{
    const struct language *language = language_find(arg_string(call, "language"));
    CLEANUP(wait_release) struct wait wait = {.ms = settings.code_wait_ms};
    const char *id;

    int r = parse_session_id(call, &id, err) ?: parse_code(call, language, execution, err);
    if (r < 0)
        return r;
    if (reset)
        session_reset(language, id);
    execution_start(execution, language, id);
    r = wait_for_job(&wait, execution->job, call->request, err);
    if (r == 0 && !execution->job->running && execution->failure) {
        *err = execution->error;
        return execution->failure;
    }
    return r;
}

static void add_last_block(struct call *call, const struct execution *execution, struct buf *text)
{
    char id[JOB_ID_SIZE];

    if (execution->job->running)
        buf_printf(
            text,
            "%s. Call job_wait with job_id \"%s\" for the result; do not send the code again.",
            execution->has_begun ? "Still running"
                                 : "Not begun yet: the session is starting or busy",
            job_id(execution->job, id));
    else
        buf_printf(text, "\n%.*s", (int)execution->notes.len, buf_slice(&execution->notes).data);
    call_add_text(call, slice_trim(buf_slice(text)));
}

static int execute_code(struct call *call, struct error *err)
{
    AUTO(execution_release) struct execution *execution = NEW(struct execution);
    AUTO_BUF struct buf last = {0};
    double seconds = arg_number(call, "timeout_seconds", 0);

    execution->timeout_ms =
        settings_command_timeout((int64_t)(seconds * 1000) ?: settings.execution_timeout_ms);
    int r = carry_out(call, execution, arg_bool(call, "reset_session"), err);
    if (r < 0)
        return r;

    AUTO_JSON cJSON *run = report_run(execution->job, 0);
    for (enum job_stream stream = 0; stream < JOB_STREAMS; stream++) {
        struct slice output = slice_of(json_get_string(run, report_stream_names[stream]));

        if (output.len)
            call_add_text(call, output);
    }
    if (!execution->job->running) {
        picture_show_figures(call, execution->answer.images, execution->answer.image_count,
                             &execution->notes);
        buf_printf(&last, "Exit code: %d\nExecution time: %.2fs", execution->job->exit_code,
                   (double)execution->run_ms / 1000);
    }
    if (!execution->job->running && json_get(run, "truncated"))
        buf_printf(&execution->notes, "Cut short, as job_id \"%s\": %s\n",
                   json_get_string(run, "jobId"), json_get_string(run, "note"));
    if (json_get_string(run, "refused"))
        call_add_text(call, slice_of(json_get_string(run, "refused")));
    add_last_block(call, execution, &last);
    return 0;
}

const struct tool execute_code_tool = {
    .name = "execute_code",
    .group = "code",
    .description = "Run code in a live interpreter. Variables and imports persist per language and "
                   "session_id. Shows a last expression's value and Matplotlib figures. By default "
                   "in an offline scratch sandbox with pandas, openpyxl and python-docx, where the "
                   "user gets every file written to /output.",
    .hints = TOOL_DESTRUCTIVE | TOOL_OPEN_WORLD,
    .params = PARAMS(PARAMS_OF_CODE, {"reset_session", PARAM_BOOL, .description = "Start afresh."},
                     {"timeout_seconds", PARAM_NUMBER, .description = "Default 30.", .min = 0.01,
                      .max = TIMEOUT_SECONDS_MAX}),
    .run = execute_code,
};

static int validate_code(struct call *call, struct error *err)
{
    AUTO(execution_release) struct execution *execution = NEW(struct execution);
    AUTO_BUF struct buf verdict = {0};

    execution->only_check = true;
    int r = carry_out(call, execution, false, err);
    if (r < 0)
        return r;
    if (!execution->job->running)
        execution_describe_check(execution, &verdict);
    add_last_block(call, execution, &verdict);
    return execution->job->running || !execution->answer.invalid_line ? 0 : -EINVAL;
}

const struct tool validate_code_tool = {
    .name = "validate_code",
    .group = "code",
    .description = "Check syntax with the language's own parser. Runs none of the code.",
    .hints = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT, /* `save` may replace a file */
    .params = PARAMS(PARAMS_OF_CODE),
    .run = validate_code,
};

static int reset_session(struct call *call, struct error *err)
{
    const struct language *language = language_find(arg_string(call, "language"));
    AUTO_BUF struct buf text = {0};
    const char *id;

    int r = parse_session_id(call, &id, err);
    if (r < 0)
        return r;

    size_t others = session_reset(language, id);
    session_sweep();
    buf_printf(&text, "%s %s reset.", language ? language->title : "All",
               language ? "session" : "sessions");
    if (others && !arg_given(call, "session_id"))
        buf_printf(&text, " Those with a session_id (%zu) are kept; pass it to reset one.", others);
    call_add_text(call, buf_slice(&text));
    return 0;
}

const struct tool reset_session_tool = {
    .name = "reset_session",
    .group = "code",
    .description = "End execute_code's interpreters and forget their state. Files stay.",
    .hints = TOOL_DESTRUCTIVE | TOOL_IDEMPOTENT,
    .params = PARAMS({"language", PARAM_STRING, .choices = CHOICES("all", LANGUAGE_NAMES)},
                     {"session_id", .type = PARAM_STRING}, PARAM_CODE_WORKSPACE),
    .run = reset_session,
};
