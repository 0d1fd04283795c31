#include "controller/features/git/run.h"

#include "controller/base/disk.h"
#include "controller/base/environment.h"
#include "controller/base/process.h"
#include "controller/base/settings.h"
#include "lib/base/fs.h"
#include "lib/base/output.h"
#include "lib/base/utf8.h"

#include <fcntl.h>
#include <signal.h>

#define RUN_TIMEOUT_MS ((int64_t)2 * 3600 * 1000)
#define STOP_GRACE_MS 2000
#define PROGRESS_INTERVAL_MS 250
#define OUTPUT_MAX (64 * MIB)
#define ERRORS_MAX (16 * KIB)
#define ERROR_LINE_MAX 1000
#define COMPLAINT_MAX 1200
#define VARIABLES_MAX 64

/* The margin is more than git writes between two looks at the disk. */
#define ROOM_INTERVAL_MS 20
#define ROOM_MARGIN ((int64_t)(16 * MIB))

static const char *const fixed_variables[] = {
    "LC_ALL=C",
    "HOME=/nonexistent", /* no .netrc, and no configuration or attributes of the owner's */
    "GIT_CONFIG_NOSYSTEM=1",
    "GIT_ATTR_NOSYSTEM=1",
    "GIT_TERMINAL_PROMPT=0",
    "GIT_NO_REPLACE_OBJECTS=1",
    "GIT_ALLOC_LIMIT=2g", /* a small pack can claim to hold a huge object */
};

static const char *const fixed_config[][2] = {
    {"core.hooksPath", "/dev/null"},    {"core.fsync", "committed"},
    {"http.followRedirects", "false"},  {"http.lowSpeedLimit", "1"},
    {"http.lowSpeedTime", "300"},       {"fetch.unpackLimit", "1"},
    {"gc.autoDetach", "false"},         {"maintenance.autoDetach", "false"},
    {"uploadpack.allowFilter", "true"}, {"uploadpack.allowReachableSHA1InWant", "true"},
};

struct environment {
    char *variables[VARIABLES_MAX];
    size_t count, configured;
};

static void environment_free(struct environment *env)
{
    while (env->count)
        free(env->variables[--env->count]);
}

static void add_variable(struct environment *env, const char *name, const char *value)
{
    if (value)
        env->variables[env->count++] = xasprintf("%s=%s", name, value);
}

static void add_config(struct environment *env, const char *key, const char *value)
{
    env->variables[env->count++] = xasprintf("GIT_CONFIG_KEY_%zu=%s", env->configured, key);
    env->variables[env->count++] = xasprintf("GIT_CONFIG_VALUE_%zu=%s", env->configured++, value);
}

static void add_remote(struct environment *env, const struct git_remote *remote)
{
    for (const char *const *name = proxy_variables; *name && !remote->url.is_loopback; name++)
        add_variable(env, *name, getenv(*name));
    add_variable(env, "GIT_SSL_CAINFO", settings.ca_file ?: getenv("SSL_CERT_FILE"));
    if (!remote->token)
        return;

    AUTO_FREE char *key = xasprintf("http.%s/.extraHeader", remote->url.origin);
    AUTO_FREE char *header = xasprintf("Authorization: %s", remote->authorization);
    add_config(env, key, header);
}

static const char *only_protocol(const struct git_run *run)
{
    if (run->remote)
        return run->remote->url.is_plain ? "http" : "https";
    return run->talks_as_remote ? "fd" : "file";
}

static void build_environment(const struct git_run *run, struct environment *env)
{
    for (size_t i = 0; i < ARRAY_SIZE(fixed_variables); i++)
        env->variables[env->count++] = xstrdup(fixed_variables[i]);
    for (size_t i = 0; i < ARRAY_SIZE(fixed_config); i++)
        add_config(env, fixed_config[i][0], fixed_config[i][1]);
    add_variable(env, "PATH", getenv("PATH"));
    add_variable(env, "GIT_DIR", run->repository);
    add_variable(env, "GIT_DEFAULT_HASH", run->object_format);
    add_variable(env, "GIT_ALLOW_PROTOCOL", only_protocol(run));
    if (run->remote)
        add_remote(env, run->remote);
    env->variables[env->count++] = xasprintf("GIT_CONFIG_COUNT=%zu", env->configured);
}

struct listener {
    struct git_run *run;
    struct stream *errors;
    int64_t reported_at;
};

static void hear_line(struct listener *listener, struct buf *line, bool is_redrawn)
{
    struct git_run *run = listener->run;

    if (run->remote)
        git_remote_mask(run->remote, line);
    utf8_mask_controls(line->data, line->len, "\t");
    struct slice text = slice_trim(buf_slice(line));
    if (!text.len)
        return;

    if (run->messages && !is_redrawn && slice_eat(&text, "remote:")) {
        slice_eat(&text, " ");
        AUTO_FREE char *message = slice_to_string(text);
        run->messages->report(message, run->messages->context);
    } else if (!is_redrawn && !slice_ends_with(text, ", done.") &&
               !strstr(buf_string(line), "Total ")) {
        buf_printf(&run->errors, "%.*s\n", (int)text.len, text.data);
        buf_consume(&run->errors, run->errors.len - MIN(run->errors.len, ERRORS_MAX));
    } else if (run->progress && now_ms() - listener->reported_at >= PROGRESS_INTERVAL_MS) {
        listener->reported_at = now_ms();
        run->progress->report(buf_string(line), run->progress->context);
    }
}

static void listen_to_errors(void *argument)
{
    struct listener *listener = argument;
    AUTO_BUF struct buf line = BUF_LIMITED(ERROR_LINE_MAX);
    char c;

    while (stream_read(listener->errors, &c, 1) > 0) {
        if (c != '\r' && c != '\n') {
            buf_putc(&line, c);
            continue;
        }
        hear_line(listener, &line, c == '\r');
        buf_clear(&line);
    }
    hear_line(listener, &line, false);
}

static int start(const struct git_run *run, struct process *process, struct stream **talk,
                 struct stream **errors, struct error *err)
{
    CLEANUP(environment_free) struct environment env = {0};
    AUTO_CLOSE int their_talk = stream_pair(talk), their_errors = stream_pair(errors);
    AUTO_CLOSE int input = run->input.data ? fd_holding(run->input) : -1;
    int worst = MIN(MIN(their_talk, their_errors), run->input.data ? input : 0);

    if (worst < 0)
        return error_sys(err, worst, "cannot run git");
    build_environment(run, &env);

    struct process_spec spec = {run->argv, (const char *const *)env.variables, "/",
                                .fds[STDERR_FILENO] = their_errors};
    spec.fds[run->talks_as_remote ? 3 : STDOUT_FILENO] = their_talk;
    if (!run->talks_as_remote && run->talk)
        spec.fds[STDIN_FILENO] = their_talk;
    if (input >= 0)
        spec.fds[STDIN_FILENO] = input;
    int r = process_start(&spec, process, err);
    return r == -ENOENT ? error_set(err, ENOPKG, "the owner must install git beside Berth") : r;
}

/* Given the chance, git removes its locks and half-written packs. */
static void stop(struct process *process)
{
    SCOPED_SHIELD();
    SCOPED_TIMEOUT(STOP_GRACE_MS);

    if (process->pid && kill(-process->pid, SIGTERM) == 0)
        fiber_wait_readable(process->pidfd);
    process_kill(process);
}

static int converse(struct git_run *run, struct stream *git, struct error *err)
{
    if (run->talk)
        return run->talk(git, run->context, err);

    run->output.max = OUTPUT_MAX;
    int r = stream_read_all(git, &run->output);
    if (run->remote)
        git_remote_mask(run->remote, &run->output);
    return r < 0 ? error_sys(err, r, "git %s did not finish", run->argv[1]) : 0;
}

int git_check_room(int64_t bytes, struct error *err)
{
    AUTO_FREE char *folder = settings_data_path("git");

    return disk_check_room(folder, bytes + ROOM_MARGIN, err);
}

static int run_to_end(struct git_run *run, struct process *process, struct error *err)
{
    AUTO_STREAM struct stream *git = NULL, *errors = NULL;
    struct listener listener = {.run = run};
    AUTO_GROUP struct fiber_group listening = {0};
    SCOPED_TIMEOUT(RUN_TIMEOUT_MS);

    int r = start(run, process, &git, &errors, err);
    if (r < 0)
        return r;
    listener.errors = errors;
    fiber_start(&listening, listen_to_errors, &listener);
    if ((r = converse(run, git, err)) < 0)
        return r;

    stream_close(TAKE_PTR(git));
    r = fiber_group_wait(&listening, 0) ?: process_wait(process);
    if (r < 0)
        return error_sys(err, r, "git %s did not finish", run->argv[1]);
    run->exit_code = r;
    return 0;
}

struct room_watch {
    const struct process *git;
    int result;
    struct error why;
};

/* Nobody knows beforehand how much git will write, and it tells nobody as it does. */
static void watch_room(void *argument)
{
    struct room_watch *watch = argument;

    while (watch->result == 0 && fiber_sleep(ROOM_INTERVAL_MS) == 0)
        watch->result = git_check_room(0, &watch->why);
    if (watch->result < 0 && watch->git->pid)
        kill(-watch->git->pid, SIGTERM);
}

int git_run(struct git_run *run, struct error *err)
{
    CLEANUP(stop) struct process process = {0};
    struct room_watch watch = {.git = &process};
    AUTO_GROUP struct fiber_group watching = {0};

    int r = run->stores ? git_check_room(0, err) : 0;
    if (r < 0)
        return r;
    if (run->stores)
        fiber_start(&watching, watch_room, &watch);
    r = run_to_end(run, &process, err);
    if (run->stores && run->exit_code && watch.result == 0)
        watch.result = git_check_room(0, &watch.why);
    return watch.result < 0 ? error_set(err, watch.result, "%s", watch.why.message) : r;
}

int git_run_checked(struct git_run *run, struct error *err)
{
    int r = git_run(run, err);
    if (r < 0 || run->exit_code == 0)
        return r;

    const char *advice =
        run->remote ? git_remote_advice(run->remote, buf_string(&run->errors)) : NULL;
    struct slice complaint = slice_trim(output_tail(buf_slice(&run->errors), COMPLAINT_MAX));
    return error_set(err, EIO, "%.*s%s%s", (int)complaint.len, complaint.data, advice ? "\n" : "",
                     advice ?: "");
}

const char *git_run_line(struct git_run *run)
{
    if (slice_ends_with(buf_slice(&run->output), "\n"))
        buf_truncate(&run->output, run->output.len - 1);
    return buf_string(&run->output) ?: "";
}

void git_run_free(struct git_run *run)
{
    buf_free(&run->output);
    buf_free(&run->errors);
}
