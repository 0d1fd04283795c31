/* project_verify: runs a project's checks one after another, as one job. */

#include "agent/exec/process.h"
#include "agent/exec/report.h"
#include "agent/project/checks.h"
#include "agent/settings.h"
#include "agent/tools.h"

/* What a check says when it passes is seldom needed, which leaves room for those that fail. */
#define PASSED_OUTPUT_BYTES (2 * KIB)
#define EXIT_NOT_FOUND 127

static void checks_free(struct checks *checks)
{
    cJSON_Delete(checks->steps);
    free(checks);
}
DEFINE_AUTO(struct checks *, checks_free)

/* Adds the fields of a RUN to the step. */
static int run_step(struct job *whole, const char *folder, cJSON *step, size_t output_bytes,
                    struct error *err)
{
    AUTO_FREE char *heading = xasprintf("$ %s\n", json_get_string(step, "command"));
    AUTO_JSON cJSON *env = cJSON_CreateObject();
    AUTO_JOB struct job *job = NULL;
    struct process_spec spec = {.kind = JOB_PRIVATE,
                                .script = json_get_string(step, "command"),
                                .cwd = folder,
                                .env = env,
                                .timeout_ms = settings_command_timeout(0),
                                .parent = whole};

    /* Test runners that would otherwise watch for changes run once. */
    json_set_string(env, "CI", "true");
    job_append(whole, JOB_STDOUT, slice_of(heading));
    int r = process_run(&spec, &job, err);
    if (r < 0)
        return r;

    AUTO_JSON cJSON *run =
        report_run(job, job->exit_code ? output_bytes : MIN(output_bytes, PASSED_OUTPUT_BYTES));
    for (cJSON *field; (field = cJSON_DetachItemFromArray(run, 0));) {
        AUTO_FREE char *key = xstrdup(field->string);

        json_set(step, key, field);
    }
    return 0;
}

static bool lacks_dependency(const cJSON *step)
{
    static const char *const signs[] = {
        "No module named",     "Cannot find module", "Cannot find package", ": not found",
        ": command not found", "install might help", "run \"yarn install\""};

    for (enum job_stream stream = 0; stream < JOB_STREAMS; stream++)
        for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
            if (strstr(json_get_string(step, report_stream_names[stream]) ?: "", signs[i]))
                return true;
    return false;
}

/* No install of dependencies brings the package manager or the compiler itself. */
static bool note_missing_program(const cJSON *step, cJSON *result)
{
    struct slice words = slice_of(json_get_string(step, "command")), program = SLICE_NONE;

    while (slice_split(&words, ' ', &program) && memchr(program.data, '=', program.len))
        continue;
    AUTO_FREE char *complaint = xasprintf(" %.*s: command not found", SLICE_ARG(program));
    if (json_get_int(step, "exitCode", 0) != EXIT_NOT_FOUND ||
        !strstr(json_get_string(step, "stderr") ?: "", complaint))
        return false;
    json_set_format(result, "note", "%.*s is not installed in this workstation; install it first.",
                    SLICE_ARG(program));
    return true;
}

static int run_steps(struct job *job, void *context, struct error *err)
{
    AUTO(checks_free) struct checks *checks = context;
    AUTO_JSON cJSON *result = cJSON_CreateObject(), *results = cJSON_CreateArray();
    size_t output_bytes = (size_t)settings.max_output_bytes;
    bool success = true, advise_install = false;

    for (cJSON *step; (step = cJSON_DetachItemFromArray(checks->steps, 0));) {
        bool last = !checks->steps->child;

        cJSON_AddItemToArray(results, step);
        int r =
            run_step(job, checks->folder.real, step, last ? output_bytes : output_bytes / 2, err);
        if (r < 0)
            return r;
        if (json_get_int(step, "exitCode", 1) == 0)
            continue;
        success = false;
        if (!note_missing_program(step, result))
            advise_install |= checks->install_left_out && lacks_dependency(step);
        output_bytes = MAX(output_bytes / 2, 2 * PASSED_OUTPUT_BYTES);
        if (streq(json_get_string(step, "name"), CHECKS_INSTALL))
            break;
    }
    json_set_bool(result, "success", success);
    json_set(result, "results", TAKE_PTR(results));
    if (advise_install)
        report_add_note(result,
                        "A dependency seems to be missing; pass install_dependencies=true.");
    job->result = TAKE_PTR(result);
    return !success;
}

static int run(struct call *call, struct error *err)
{
    AUTO(checks_free) struct checks *checks = NEW(struct checks);

    checks->names = json_get(call->args, "checks");
    checks->install = arg_bool(call, "install_dependencies");
    int r = path_parse(arg_string(call, "cwd"), NULL, &checks->folder, err)
                ?: fiber_offload(checks_plan, checks, err);
    if (r < 0)
        return r;

    AUTO_JOB struct job *job = job_start_task("project_verify", run_steps, TAKE_PTR(checks));
    return report_when_done(call, job, TOOL_WAIT_SECONDS * 1000, err);
}

const struct tool project_verify_tool = {
    .name = "project_verify",
    .group = "git",
    .description =
        "Find and run the project's lint, typecheck, test and build commands (npm, pnpm, "
        "yarn, uv, pytest, make, cargo, go).",
    .hints = TOOL_DESTRUCTIVE | TOOL_OPEN_WORLD,
    .params = PARAMS(
        PARAM_WORKSPACE_ID,
        {"install_dependencies", PARAM_BOOL, .description = "First; a fresh clone needs it."},
        {"checks", PARAM_STRINGS, .description = "Only these; also any script or make target."},
        {"cwd", .type = PARAM_STRING}),
    .run = run,
};
