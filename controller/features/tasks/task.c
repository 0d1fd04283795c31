/*
 * task_run: one command in a hardened sandbox of its own, whose /output is handed over.
 *
 * The sandbox is removed when the task ends. If the controller dies first, the sandbox's lease ends
 * and it removes itself; and the next controller removes one that never got as far as a lease.
 */
#include "controller/base/background.h"
#include "controller/base/feature.h"
#include "controller/copy/handover.h"
#include "controller/serve/host_job.h"
#include "controller/workspace/lifecycle.h"
#include "controller/workspace/limits.h"
#include "lib/base/log.h"
#include "lib/json/filename.h"
#include "lib/protocol/job_result.h"

#include <time.h>

#define TASKS_AT_ONCE 8
#define TIMEOUT_DEFAULT_SECONDS 600
#define TIMEOUT_MAX_SECONDS 86400
#define NAME_DIGITS 6
#define NAME_SIZE 40

/* The task's own code could stall its agent, so nothing waits for that without a limit. */
#define AGENT_GRACE_MS ((int64_t)60 * 1000)
#define COLLECT_TIMEOUT_MS ((int64_t)15 * 60 * 1000)

struct task {
    struct call *call;
    struct input *inputs;
    size_t input_count;
    struct workspace *sandbox;
    struct stream *lease;
};

static unsigned tasks;
static struct waitq task_ended;

/* Takes the task, whose answer does not wait for this. */
static void remove_sandbox(void *argument)
{
    AUTO_FREE struct task *task = argument;
    struct error err;
    SCOPED_SHIELD();

    if (task->sandbox->listed && workspace_destroy(task->sandbox, &err) < 0)
        log_line("cannot remove %s: %s", task->sandbox->record.name, err.message);
    stream_close(task->lease);
    workspace_unref(task->sandbox);
    tasks--;
    fiber_wake(&task_ended);
}

static void task_end(struct task *task)
{
    while (task->input_count)
        handover_release_input(&task->inputs[--task->input_count]);
    free(task->inputs);
    if (task->sandbox)
        background_start(remove_sandbox, task);
    else
        free(task);
}
DEFINE_AUTO(struct task *, task_end)

static int find_inputs(struct task *task, struct error *err)
{
    const cJSON *sources = json_get(task->call->args, "inputs"), *source;

    task->inputs = xcalloc((size_t)cJSON_GetArraySize(sources) + 1, sizeof(*task->inputs));
    cJSON_ArrayForEach(source, sources) {
        int r = handover_find_input(principal_of(task->call->request), json_as_string(source),
                                    &task->inputs[task->input_count], err);
        if (r < 0)
            return r;
        task->input_count++;
    }
    return 0;
}

static int await_turn(struct task *task, struct error *err)
{
    while (tasks == TASKS_AT_ONCE) {
        mcp_progress(task->call->request, "waiting for one of %d other tasks to end",
                     TASKS_AT_ONCE);
        int r = fiber_wait(&task_ended);
        if (r < 0)
            return error_sys(err, r, "the task was not started");
    }
    tasks++;
    return 0;
}

/* It is also the name of the task's output folder, so those sort by time. */
static void make_name(char name[NAME_SIZE])
{
    time_t now = time(NULL);
    struct tm local;

    size_t len = strftime(name, NAME_SIZE, "task-%Y%m%d-%H%M%S-", localtime_r(&now, &local));
    random_hex(name + len, NAME_DIGITS + 1);
}

static struct record describe_sandbox(void)
{
    char name[NAME_SIZE];

    make_name(name);
    struct record record = workspace_default_record(name);
    record.profile = PROFILE_HARDENED;
    record.kind = KIND_SANDBOX;
    record.network = NETWORK_NONE;
    record.leased = true;
    return record;
}

static const struct spare_kind spare_kind = {"task", "tasks", describe_sandbox, NULL};

/* Or a client that is kept to a closed workspace could send its files out by way of a task. */
static int check_network(const struct principal *principal, enum network wanted, struct error *err)
{
    const struct workspace *each;

    if (!principal_is_guest(principal) || wanted == NETWORK_NONE)
        return 0;
    TAILQ_FOREACH(each, &workspaces, entry)
        if (each->record.kind == KIND_WORKSPACE && each->record.state != WORKSPACE_DESTROYED &&
            principal_sees_workspace(principal, &each->record) &&
            limits_narrower_network(wanted, network_names[each->record.network]) == wanted)
            return 0;
    return error_set(err, EACCES,
                     "this client has no workspace with network %s, so its tasks cannot have that; "
                     "leave network out",
                     network_names[wanted]);
}

static int start_sandbox(struct task *task, struct error *err)
{
    const struct principal *principal = principal_of(task->call->request);
    AUTO_RECORD struct record record = describe_sandbox();

    memcpy(record.grant, principal->grant, sizeof(record.grant));
    int r = limits_apply(&record, task->call->args, err);
    r = r ?: check_network(principal, record.network, err) ?: await_turn(task, err);
    if (r < 0)
        return r;
    task->sandbox = workspace_add_or_take(&record, &spare_kind);

    return workspace_wake(task->sandbox, task->call->request, err)
               ?: link_open_stream(task->sandbox, "berth/lease", NULL, &task->lease, NULL, err);
}

/* An input keeps its path below the input folder, so that two cannot collide. */
static int place_input(struct task *task, const struct input *input, struct error *err)
{
    AUTO_TRANSFER_REPORT struct transfer_report report = {0};
    AUTO_FREE char *item = transfer_item_name(input->name);
    AUTO_BUF struct buf folder = {0};
    struct slice above = slice_of(input->name);

    while (item && !slice_ends_with(above, item))
        above.len--;
    above.len -= slice_of(item).len;
    buf_puts(&folder, "./");
    filename_escape(&folder, above);

    int r = handover_import(task->sandbox, input, buf_string(&folder), HANDOVER_OVERWRITE,
                            task->call->request, &report, err);
    if (r == 0 && report.skipped)
        return error_set(err, EIO, "cannot copy %lld of the files in the input %s, such as %s: %s",
                         (long long)report.skipped_count, input->name,
                         json_get_string(report.skipped->child, "path"),
                         json_get_string(report.skipped->child, "reason"));
    return r;
}

static int place_files(struct task *task, struct error *err)
{
    const cJSON *file;
    int r = 0;

    for (size_t i = 0; r == 0 && i < task->input_count; i++)
        r = place_input(task, &task->inputs[i], err);
    cJSON_ArrayForEach(file, json_get(task->call->args, "files")) {
        SCOPED_TIMEOUT(AGENT_GRACE_MS);
        r = r ?: link_call_tool(task->sandbox, "file_write", file, NULL, NULL, err);
    }
    return r < 0 ? error_wrap(err, r, "the command was not run") : 0;
}

static int call_agent(struct task *task, const char *tool, cJSON *args, cJSON **run,
                      struct error *err)
{
    struct rpc_progress progress = {mcp_relay_progress, task->call->request};
    cJSON *next;

    json_set_int(args, "wait_seconds", TOOL_WAIT_SECONDS_MAX);
    int r = link_call_tool(task->sandbox, tool, args, &progress, &next, err);
    if (r == 0) {
        if (!json_get(next, "refused") && json_get_string(*run, "refused"))
            json_set_string(next, "refused", json_get_string(*run, "refused"));
        cJSON_Delete(*run);
        *run = next;
    }
    return r;
}

static int run_command(struct task *task, cJSON **run, struct error *err)
{
    double seconds = arg_number(task->call, "timeout_seconds", 0) ?: TIMEOUT_DEFAULT_SECONDS;
    AUTO_JSON cJSON *exec = cJSON_CreateObject(), *wait = cJSON_CreateObject();
    SCOPED_TIMEOUT((int64_t)(seconds * 1000) + AGENT_GRACE_MS);

    json_set_string(exec, "command", arg_string(task->call, "command"));
    json_set(exec, "timeout_seconds", cJSON_CreateNumber(seconds));
    int r = call_agent(task, "workspace_exec", exec, run, err);
    while (r == 0 && json_get_bool(*run, "running", false)) {
        json_set_string(wait, "job_id", json_get_string(*run, "jobId"));
        r = call_agent(task, "job_wait", wait, run, err);
    }
    return r;
}

/* Takes only a job's own fields from the agent, whose advice on reading more no longer holds. */
static void describe_run(struct task *task, const cJSON *run, int64_t duration_ms, int r,
                         const struct error *err)
{
    const char *cause = r == -ECANCELED ? "stopped" : r == -ETIMEDOUT ? "timeout" : "lost";
    cJSON *result = task->call->result;

    cause = r == 0 ? json_get_string(run, "cause") : cause;
    job_result_write(
        &(struct job_result){.id = host_job_id(task->call),
                             .has_no_status = r < 0 || !json_is_int(json_get(run, "exitCode")),
                             .exit_code = json_get_int(run, "exitCode", 0),
                             .duration_ms = duration_ms,
                             .cause = cause,
                             .refused = json_get_string(run, "refused"),
                             .output = {slice_of(json_get_string(run, "stdout") ?: ""),
                                        slice_of(json_get_string(run, "stderr") ?: "")}},
        result);
    if (streq(cause, "lost") && r < 0)
        json_set_string(result, "note", err->message);
    if (json_get_bool(run, "truncated", false)) {
        json_set_bool(result, "truncated", true);
        json_set_string(result, "note",
                        "To keep all of a task's output, send it to a file in /output.");
    }
}

/* Also after a failure, a timeout or job_stop. */
static void collect_output(struct task *task)
{
    AUTO_TRANSFER_REPORT struct transfer_report report = {0};
    bool hurried = fiber_status() < 0;
    struct error err;

    SCOPED_SHIELD();
    SCOPED_TIMEOUT(hurried ? AGENT_GRACE_MS : COLLECT_TIMEOUT_MS);
    int r = handover_salvage(task->sandbox, task->call->request, &report, &err);
    transfer_report_describe(&report, task->call->result);
    if (r < 0)
        json_set_format(task->call->result, "filesError", "not all of /output was copied: %s",
                        err.message);
}

static int run_task(struct call *call, struct error *err)
{
    AUTO(task_end) struct task *task = NEW(struct task);
    AUTO_JSON cJSON *run = NULL;

    task->call = call;
    int r = find_inputs(task, err) ?: start_sandbox(task, err) ?: place_files(task, err);
    if (r < 0)
        return r;

    int64_t started = now_ms();
    r = run_command(task, &run, err);
    if (r == -EREMOTE && !run)
        return r;
    describe_run(task, run, now_ms() - started, r, err);
    collect_output(task);
    return 0;
}

static const struct tool task_run_tool = {
    .name = "task_run",
    .group = "tasks",
    .description = "Run one shell command in a throw-away container (not root, read-only system). "
                   "The user gets what it writes to /output; tell them the paths in files.",
    .hints = TOOL_OPEN_WORLD,
    .params = PARAMS(
        {"command", .type = PARAM_STRING, .required = true},
        {"image", PARAM_STRING, .description = "See image_list. Default: the workstation's."},
        {"files", PARAM_RECORDS, "Written under /workspace first.",
         .fields = PARAMS({"path", .type = PARAM_STRING, .required = true},
                          {"content", .type = PARAM_BYTES, .required = true},
                          {"encoding", PARAM_STRING, .choices = CHOICES("utf8", "base64")})},
        {"inputs", PARAM_STRINGS, .description = "Copied from the user's input folder."},
        {"network", PARAM_STRING, "Default none.",
         .choices = CHOICES("none", "allowlist", "bridge")},
        {"timeout_seconds", PARAM_NUMBER, "Default 600.", .max = TIMEOUT_MAX_SECONDS}),
    .run = run_task,
};

const struct feature tasks_feature = {
    .name = "tasks",
    .tools = TOOLS(&task_run_tool),
    .spare_kind = &spare_kind,
};
