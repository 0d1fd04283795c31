/* The tools that run commands and tend jobs. */
#include "agent/tools.h"

#include "agent/exec/environment.h"
#include "agent/exec/process.h"
#include "agent/exec/profile.h"
#include "agent/exec/report.h"
#include "agent/exec/table.h"
#include "agent/exec/terminal.h"
#include "agent/exec/wait.h"
#include "agent/settings.h"
#include "lib/base/digest.h"
#include "lib/base/utf8.h"
#include "lib/protocol/job_result.h"

#include <inttypes.h>
#include <signal.h>
#include <strings.h>

#define TIMEOUT_SECONDS_MAX (365 * 24 * 3600)
#define INPUT_WAIT_SECONDS 10
#define STOP_WAIT_MS 15000
#define SIGNAL_WAIT_MS 1000
#define OUTPUT_BYTES_MAX (1 * MIB)
#define REQUEST_KEY_MAX 256

#define PARAM_JOB_ID                                                                               \
    {                                                                                              \
        "job_id", PARAM_STRING, .required = true                                                   \
    }
/* A job's id names its workspace. A model that passes both has made no mistake. */
#define PARAM_WORKSPACE_OF_JOB                                                                     \
    {                                                                                              \
        "workspace_id", PARAM_STRING, .unlisted = true                                             \
    }
#define PARAM_WAIT_SECONDS(text)                                                                   \
    {                                                                                              \
        "wait_seconds", PARAM_NUMBER, .description = (text), .max = TOOL_WAIT_SECONDS_MAX          \
    }
#define PARAM_UNTIL_OUTPUT                                                                         \
    {                                                                                              \
        "until_output", PARAM_STRING, .description = "Regex to wait for."                          \
    }
#define PARAM_UNTIL_PORT                                                                           \
    {                                                                                              \
        "until_port", PARAM_INT, .description = "TCP port to wait for.", .min = 1,                 \
                                 .max = UINT16_MAX                                                 \
    }
#define PARAM_MAX_OUTPUT_BYTES                                                                     \
    {                                                                                              \
        "max_output_bytes", PARAM_INT, .description = "Default 24 KB.", .min = 1                   \
    }

/* Rounded up, so that a tiny limit does not become none. */
static int64_t arg_milliseconds(const struct call *call, const char *name, double fallback)
{
    return (int64_t)(arg_number(call, name, fallback) * 1000 + 0.999);
}

/* A limit that the owner has chosen is a ceiling. The default is only a default. */
static size_t arg_output_limit(const struct call *call)
{
    int64_t ceiling = settings.max_output_bytes == SETTING_OUTPUT_BYTES_DEFAULT
                          ? (int64_t)OUTPUT_BYTES_MAX
                          : settings.max_output_bytes;
    int64_t wanted = arg_int(call, "max_output_bytes", settings.max_output_bytes);

    return (size_t)MIN(wanted, ceiling);
}

static int read_wait(const struct call *call, double default_seconds, enum wait_prompt prompt,
                     struct wait *wait, struct error *err)
{
    const char *pattern = arg_string(call, "until_output");

    wait->ms = arg_milliseconds(call, "wait_seconds", default_seconds);
    wait->port = (uint16_t)arg_int(call, "until_port", 0);
    wait->prompt = pattern || wait->port ? WAIT_NO_PROMPT : prompt;
    return pattern ? wait_set_pattern(wait, pattern, err) : 0;
}

/* A job that is lost leaves *job NULL, and the call answered. */
static int find_job(struct call *call, struct job **job, struct error *err)
{
    const char *id = arg_string(call, "job_id");

    int r = table_find(id, job, err);
    if (r != -ESTALE)
        return r;
    call_set_result(call, job_result_lost(id));
    json_set_string(call->result, "note", err->message);
    return 0;
}

/* Covers what is run, and leaves out how it is waited for. */
static void digest_request(const struct call *call, char digest[SHA256_HEX_SIZE])
{
    static const char *const names[] = {"command", "cwd", "env", "stdin"};
    AUTO_BUF struct buf text = {0};

    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (arg_given(call, names[i]))
            json_print(&text, json_get(call->args, names[i]));
        buf_putc(&text, '\n');
    }
    digest_sha256_hex(buf_slice(&text), digest);
}

/* Leaves *job NULL if this is the first call with its key. */
static int join_request(const char *key, const char *clients_key, const char *digest,
                        struct job **job, struct error *err)
{
    struct job *first = table_find_request(clients_key);

    if (first && !streq(first->request_digest, digest))
        return error_set(err, EEXIST,
                         "request_key \"%s\" was used for a different command; choose a new key",
                         key);
    *job = job_ref(first);
    return 0;
}

static int start_command(struct call *call, uint16_t port, struct job **job, struct error *err)
{
    CLEANUP(port_watch_free) struct port_watch port_watch = {0};
    AUTO_SHARE struct budget_share share = {0};
    struct slice input = arg_bytes(call, "stdin");
    const char *key = arg_string(call, "request_key");
    struct slice client = json_member(call->request->meta, TOOL_CLIENT_KEY);
    AUTO_FREE char *clients_key = NULL;
    char digest[SHA256_HEX_SIZE];
    AUTO_FREE char **envp = NULL;
    bool tty = arg_bool(call, "tty");

    if (key && strlen(key) > REQUEST_KEY_MAX)
        return error_set(err, EINVAL, "request_key is longer than %d bytes", REQUEST_KEY_MAX);

    /* Nothing after this waits, so two calls with one key cannot both find that they are first. */
    int r = input_reserve(0, input.len, &share, err)
                ?: environment_build(tty ? ENVIRONMENT_TERMINAL : ENVIRONMENT_UNATTENDED,
                                     json_get(call->args, "env"), &envp, err);
    if (r == 0 && key) {
        clients_key = xasprintf("%.*s/%s", SLICE_ARG(client), key);
        digest_request(call, digest);
        r = join_request(key, clients_key, digest, job, err);
    }
    if (r < 0 || *job)
        return r;

    struct process_spec spec = {
        .script = arg_string(call, "command"),
        .cwd = arg_string(call, "cwd"),
        .envp = envp,
        .timeout_ms = settings_command_timeout(arg_milliseconds(call, "timeout_seconds", 0)),
        .input = input.len ? input : SLICE_NONE,
        .open_stdin = arg_bool(call, "open_stdin"),
        .tty = tty,
    };
    port_watch_begin(&port_watch, port);
    if ((r = process_start(&spec, job, err)) < 0)
        return r;
    port_watch_copy(&(*job)->port_watch, &port_watch);
    input_keep_share(&(*job)->input, &share);
    if (key) {
        (*job)->request_key = TAKE_PTR(clients_key);
        (*job)->request_digest = xstrdup(digest);
    }
    return 0;
}

static int run_exec(struct call *call, struct error *err)
{
    CLEANUP(wait_release) struct wait wait = {0};
    AUTO_JOB struct job *job = NULL;

    int r = read_wait(call, TOOL_WAIT_SECONDS, WAIT_ANY_PROMPT, &wait, err)
                ?: start_command(call, wait.port, &job, err);
    if (r < 0 || !job)
        return r;

    /* A retry means that a reply was lost, so each call with the key gets the output whole. */
    memset(job->reported, 0, sizeof(job->reported));
    r = wait_for_job(&wait, job, call->request, err);
    if (r < 0)
        return r;
    memset(job->reported, 0, sizeof(job->reported));
    call_set_result(call, report_run(job, arg_output_limit(call)));
    wait_describe(&wait, job, call->result);
    if (profile_problem())
        report_add_note(call->result, "%s", profile_problem());
    return 0;
}

const struct tool workspace_exec_tool = {
    .name = "workspace_exec",
    .group = "commands",
    .description =
        "Run a bash command or script. Each call is a new shell: cd and export do not carry over; "
        "~/.profile and ~/.bashrc apply. One that outlasts wait_seconds goes on, and returns a "
        "jobId for job_wait. For a REPL or prompt, set tty and use job_input. For a server, use "
        "service_start. To see a web page, run `screenshot URL FILE.png`, then file_read it.",
    .hints = TOOL_DESTRUCTIVE | TOOL_OPEN_WORLD,
    .params =
        PARAMS(PARAM_WORKSPACE_ID,
               {"command", PARAM_STRING, .description = "Of any length.", .required = true},
               {"cwd", PARAM_STRING, .description = "Default /workspace."},
               {"env", PARAM_STRING_MAP, .description = "Extra variables."},
               {"stdin", PARAM_BYTES, .description = "Standard input. Default: none."},
               {"open_stdin", PARAM_BOOL, .description = "Keep standard input open for job_input."},
               {"tty", PARAM_BOOL, .description = "Run in a terminal, and return its screen."},
               PARAM_WAIT_SECONDS("Default 45. 0 starts it in the background."), PARAM_UNTIL_OUTPUT,
               PARAM_UNTIL_PORT,
               {"timeout_seconds", PARAM_NUMBER, .description = "Kill it after this long.",
                .max = TIMEOUT_SECONDS_MAX},
               PARAM_MAX_OUTPUT_BYTES,
               {"request_key", PARAM_STRING,
                .description = "A retry with the same key joins the first run."}),
    .run = run_exec,
};

static enum job_stream arg_stream(const struct call *call)
{
    return streq(arg_string(call, "stream"), "stderr") ? JOB_STDERR : JOB_STDOUT;
}

/* Exact bytes, which leave the position of ordinary reports alone. */
static int report_range(struct call *call, const struct job *job, struct error *err)
{
    enum job_stream stream = arg_stream(call);
    bool base64 = streq(arg_string(call, "encoding"), "base64");
    const struct job_log *log = &job->logs[stream];
    uint64_t offset = (uint64_t)arg_int(call, "offset", 0);
    size_t limit = arg_output_limit(call);
    AUTO_BUF struct buf bytes = {0}, encoded = {0};

    if (offset > log->size)
        return error_set(err, ERANGE, "offset is past the end of %s, which has %" PRIu64 " bytes",
                         report_stream_names[stream], log->size);
    uint64_t skipped = job_log_read(log, &offset, base64 ? MAX(limit / 4, 1) * 3 : limit, &bytes);
    uint64_t start = offset - bytes.len;
    struct slice given = buf_slice(&bytes), whole = utf8_trim_end(given);
    if (base64)
        base64_append(&encoded, given);
    else if (whole.len && (offset < log->size || job->running))
        given = whole;

    call_set_result(call, report_state(job));
    json_set_string(call->result, report_stream_names[!stream], "");
    json_set_text(call->result, report_stream_names[stream], base64 ? buf_slice(&encoded) : given);
    json_set_int(call->result, "offset", (int64_t)start);
    json_set_int(call->result, "nextOffset", (int64_t)(start + given.len));
    json_set_int(call->result, "totalBytes", (int64_t)log->size);
    if (skipped)
        json_set_int(call->result, "droppedBytes", (int64_t)skipped);
    if (!base64 && !utf8_is_text(given))
        report_add_note(call->result,
                        "Some bytes are not text; encoding \"base64\" gives them exactly.");
    return 0;
}

static int run_wait(struct call *call, struct error *err)
{
    bool by_offset =
        arg_given(call, "offset") || arg_given(call, "stream") || arg_given(call, "encoding");
    CLEANUP(wait_release) struct wait wait = {0};
    AUTO_JOB struct job *job = NULL;

    int r = read_wait(call, by_offset ? 0 : TOOL_WAIT_SECONDS, WAIT_NEW_PROMPT, &wait, err)
                ?: find_job(call, &job, err);
    if (r < 0 || !job)
        return r;
    if (arg_given(call, "offset")) {
        wait_skip_output(&wait, job);
        wait.start[arg_stream(call)] = (uint64_t)arg_int(call, "offset", 0);
    }

    r = wait_for_job(&wait, job, call->request, err);
    if (r == 0 && by_offset)
        r = report_range(call, job, err);
    else if (r == 0 && arg_given(call, "max_output_bytes"))
        call_set_result(call, report_run(job, arg_output_limit(call)));
    else if (r == 0)
        call_set_result(call, report_briefly(job));
    if (r == 0)
        wait_describe(&wait, job, call->result);
    return r;
}

const struct tool job_wait_tool = {
    .name = "job_wait",
    .group = "commands",
    .description = "Wait for a job to end, print a pattern or open a port. Returns new output "
                   "(while it runs, a short tail). stream and offset reread the log's exact bytes, "
                   "such as those cut from a reply.",
    .hints = TOOL_READ_ONLY,
    .params = PARAMS(PARAM_JOB_ID, PARAM_WAIT_SECONDS("Default 45."), PARAM_UNTIL_OUTPUT,
                     PARAM_UNTIL_PORT,
                     {"stream", PARAM_STRING, .description = "Log to read.",
                      .choices = CHOICES("stdout", "stderr")},
                     {"offset", PARAM_INT, .description = "Byte to read from."},
                     {"encoding", PARAM_STRING, .description = "Of those bytes.",
                      .choices = CHOICES("utf8", "base64")},
                     PARAM_MAX_OUTPUT_BYTES, PARAM_WORKSPACE_OF_JOB),
    .run = run_wait,
};

/* On a keyboard, a new line is the Enter key, which sends a carriage return. */
static int compose_input(const struct call *call, struct job *job, struct buf *bytes,
                         struct error *err)
{
    struct slice text = arg_bytes(call, "text");
    const cJSON *key;

    if (!job->terminal)
        buf_append(bytes, text);
    for (size_t i = 0; job->terminal && i < text.len; i++)
        if (text.data[i] != '\n')
            buf_putc(bytes, text.data[i]);
        else if (i == 0 || text.data[i - 1] != '\r')
            buf_putc(bytes, '\r');

    cJSON_ArrayForEach(key, json_get(call->args, "keys")) {
        int r = job->terminal
                    ? terminal_press(job->terminal, json_as_string(key), bytes, err)
                    : error_set(err, ENOTTY, "keys needs a job that was started with tty");
        if (r < 0)
            return r;
    }
    return buf_check(bytes, "the input", err);
}

/* What the job has printed or opened before this input is no answer to it. */
static int send_input(struct job *job, struct slice bytes, bool then_close, struct wait *wait,
                      struct error *err)
{
    AUTO_SHARE struct budget_share share = {0};

    int r = job->input.fd < 0 ? 0 : input_reserve(job->input.queued.len, bytes.len, &share, err);
    if (r < 0)
        return r;
    if (input_is_open(&job->input) && (bytes.len || then_close)) {
        wait_skip_output(wait, job);
        if (wait->port)
            port_watch_begin(&job->port_watch, wait->port);
    }
    r = process_write(job, bytes, then_close, err);
    if (r == 0)
        input_keep_share(&job->input, &share);
    return r;
}

static int run_input(struct call *call, struct error *err)
{
    CLEANUP(wait_release) struct wait wait = {0};
    AUTO_JOB struct job *job = NULL;
    AUTO_BUF struct buf bytes = {0};

    int r = read_wait(call, INPUT_WAIT_SECONDS, WAIT_ANY_PROMPT, &wait, err)
                ?: find_job(call, &job, err);
    if (r < 0 || !job)
        return r;
    if (!job->running) {
        call_set_result(call, report_run(job, 0));
        report_add_note(call->result, "The job had already ended, so nothing was typed.");
        return 0;
    }
    r = compose_input(call, job, &bytes, err)
            ?: send_input(job, buf_slice(&bytes), arg_bool(call, "close_stdin"), &wait, err);
    r = r ?: wait_for_job(&wait, job, call->request, err);
    if (r < 0)
        return r;
    call_set_result(call, report_run(job, arg_output_limit(call)));
    wait_describe(&wait, job, call->result);
    return 0;
}

const struct tool job_input_tool = {
    .name = "job_input",
    .group = "commands",
    .description = "Type into a job started with tty or open_stdin. Returns its new output or "
                   "screen once it waits for input again.",
    .hints = TOOL_DESTRUCTIVE | TOOL_OPEN_WORLD,
    .params = PARAMS(PARAM_JOB_ID,
                     {"text", PARAM_BYTES, .description = "Sent as is; end a line with \\n."},
                     {"keys", PARAM_STRINGS,
                      .description = "Pressed after text: Enter, Escape, Tab, Up, C-c, F1..."},
                     {"close_stdin", PARAM_BOOL, .description = "Then send end of input."},
                     PARAM_WAIT_SECONDS("Default 10."), PARAM_UNTIL_OUTPUT, PARAM_UNTIL_PORT,
                     PARAM_MAX_OUTPUT_BYTES, PARAM_WORKSPACE_OF_JOB),
    .run = run_input,
};

static int parse_signal(const char *text, int *signal, struct error *err)
{
    const char *name = strncasecmp(text, "SIG", strlen("SIG")) == 0 ? text + strlen("SIG") : text;
    int64_t number = 0;

    if (slice_to_int(slice_of(text), 1, NSIG - 1, &number) < 0)
        for (int i = 1; i < NSIG; i++)
            if (sigabbrev_np(i) && strcasecmp(name, sigabbrev_np(i)) == 0)
                number = i;
    if (!number)
        return error_set(err, EINVAL,
                         "there is no signal \"%.*s\"; use TERM, KILL, INT, HUP or the like",
                         SLICE_ARG(slice_of(text)));
    *signal = (int)number;
    return 0;
}

static int run_stop(struct call *call, struct error *err)
{
    const char *name = arg_string(call, "signal");
    AUTO_JOB struct job *job = NULL;
    int signal = JOB_STOP;

    int r = (name ? parse_signal(name, &signal, err) : 0) ?: find_job(call, &job, err);
    if (r < 0 || !job)
        return r;
    job_signal(job, signal);
    {
        SCOPED_TIMEOUT(signal == JOB_STOP || signal == SIGKILL ? STOP_WAIT_MS : SIGNAL_WAIT_MS);
        while (r == 0 && (job->running || job->stopping))
            r = fiber_wait(&job->changed);
    }
    if (r == -ECANCELED)
        return error_sys(err, r, "stopped waiting for the job's end");
    call_set_result(call, report_run(job, 0));
    return 0;
}

const struct tool job_stop_tool = {
    .name = "job_stop",
    .group = "commands",
    .description =
        "Stop a job and all that it started, even after it has ended: SIGTERM, then SIGKILL.",
    .hints = TOOL_DESTRUCTIVE,
    .params = PARAMS(
        PARAM_JOB_ID,
        {"signal", PARAM_STRING, .description = "Send only this signal, such as INT or HUP."},
        PARAM_WORKSPACE_OF_JOB),
    .run = run_stop,
};
