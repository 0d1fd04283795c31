#include "agent/code/execution.h"

#include "agent/code/modules.h"
#include "agent/exec/environment.h"
#include "agent/exec/process.h"
#include "agent/exec/refusals.h"
#include "lib/base/fs.h"
#include "lib/base/utf8.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#define EXIT_TIMED_OUT 124 /* as timeout(1) has it */
#define EXIT_INTERRUPTED (128 + SIGINT)
#define COMMAND_SHOWN_MAX 1024

/* Code that catches the first interrupt, or was not yet running, gets more. */
#define INTERRUPTS 3

/* For the work around the user's code: parsing it, and loading modules. */
#define CHORE_TIMEOUT_MS 120000

/* Short code needs no share, so that a queue in one session cannot hold up all the others. */
#define ALL_CODE_MAX (64 * MIB)
#define SHORT_CODE_MAX (64 * KIB)
#define ROOM_WAIT_MS 10000

static struct budget all_code = {.name = "memory for code that waits or runs",
                                 .limit = ALL_CODE_MAX};

/* Code that is not saved, as a file, which is how every driver is given it. */
struct snippet {
    char folder[sizeof("/dev/shm/berth-XXXXXX")];
    char *path;
};

static void snippet_remove(struct snippet *snippet)
{
    if (snippet->path) {
        unlink(snippet->path);
        rmdir(snippet->folder);
    }
    free(snippet->path);
}

/* In memory where possible, so that code runs when the disk is full. */
static int snippet_write(struct snippet *snippet, const struct execution *execution,
                         struct error *err)
{
    AUTO_FREE char *numbered = xasprintf("snippet_%u%s", execution->turn.session->runs + 1,
                                         execution->language->extension);
    const char *name = execution->path ? basename(execution->path->real) : numbered;

    strcpy(snippet->folder, "/dev/shm/berth-XXXXXX");
    if (!mkdtemp(snippet->folder) && !mkdtemp(strcpy(snippet->folder, "/tmp/berth-XXXXXX")))
        return error_errno(err, "cannot store the code in /dev/shm or /tmp");
    snippet->path = xasprintf("%s/%s", snippet->folder, name);

    AUTO_CLOSE int fd = open(snippet->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int r = fd < 0 ? -errno : fd_write_all(fd, buf_slice(&execution->code));
    return r < 0 ? error_sys(err, r, "cannot store the code as %s", snippet->path) : 0;
}

static int save(struct execution *execution, struct error *err)
{
    int r = modules_save(execution->language, execution->path, &execution->code, err);

    if (r == 0)
        buf_printf(&execution->notes, "Saved to: %s\n", execution->path->real);
    return r;
}

static bool has_entry(char *const *envp, const char *entry)
{
    while (*envp && !streq(*envp, entry))
        envp++;
    return *envp;
}

/* Tells the interpreter of a new PATH, and of new variables of Berth's. */
static int pass_on_variables(struct interpreter *interpreter, struct buf *notes)
{
    AUTO_FREE char **envp = NULL, **known = NULL;
    bool has_news = false;
    int r = 0;

    if (environment_build(ENVIRONMENT_UNATTENDED, NULL, &envp, IGNORE_ERROR) < 0)
        return 0;
    known = interpreter->envp;
    interpreter->envp = TAKE_PTR(envp);
    for (char **entry = interpreter->envp; r == 0 && *entry; entry++) {
        if (has_entry(known, *entry) || strchr(*entry, '\n'))
            continue;
        if (skip_prefix(*entry, "PATH=")) {
            r = interpreter_ask(interpreter, "path", skip_prefix(*entry, "PATH="), NULL);
        } else if (environment_is_berths(*entry)) {
            r = interpreter_ask(interpreter, "set", *entry, NULL);
            has_news = true;
        }
    }
    if (has_news && interpreter->language->keeps_environment)
        buf_puts(notes,
                 "A secret was set after this session began. To use it, reset the session.\n");
    return r;
}

/* Tells the interpreter of those, of modules saved since it last heard, and of a filename. */
static int bring_up_to_date(struct execution *execution, struct interpreter *interpreter)
{
    const struct path *filename = execution->path;
    bool has_news = filename;
    SCOPED_TIMEOUT(CHORE_TIMEOUT_MS);

    int r = pass_on_variables(interpreter, &execution->notes);
    while (r == 0) {
        AUTO_FREE char *module = modules_next(interpreter->language, &interpreter->modules_known);

        if (!module)
            break;
        r = interpreter_ask(interpreter, "saved", module, NULL);
        has_news = true;
    }
    if (r == 0 && has_news)
        r = interpreter_ask(interpreter, "prepare", filename ? filename->real : "", NULL);
    return r;
}

static int run_snippet(struct execution *execution, struct interpreter *interpreter,
                       const char *path)
{
    SCOPED_TIMEOUT(execution->only_check ? CHORE_TIMEOUT_MS : execution->timeout_ms);

    execution->turn.session->runs += !execution->only_check;
    return interpreter_ask(interpreter, execution->only_check ? "check" : "run", path,
                           &execution->answer);
}

/* Returns whether the interpreter came back for more. */
static bool interrupt(struct execution *execution, struct interpreter *interpreter)
{
    int r = -ETIMEDOUT;
    SCOPED_SHIELD();

    for (int i = 0; i < INTERRUPTS && r == -ETIMEDOUT; i++) {
        SCOPED_TIMEOUT(execution->language->grace_ms / INTERRUPTS);

        if (process_pid(interpreter->job))
            kill(-process_pid(interpreter->job), SIGINT);
        r = interpreter_await(interpreter, &execution->answer);
    }
    return r == 0;
}

static void note_interruption(struct execution *execution, int why, bool survived)
{
    bool timed_out = why == -ETIMEDOUT;

    execution->cause = timed_out ? JOB_TIMED_OUT : JOB_STOPPED;
    execution->answer.status = timed_out ? EXIT_TIMED_OUT : EXIT_INTERRUPTED;
    if (timed_out)
        buf_printf(&execution->notes, "Timed out after %gs (timeout_seconds allows more). ",
                   (double)execution->timeout_ms / 1000);
    buf_puts(&execution->notes,
             survived ? "The code was interrupted; the session's state is kept.\n"
                      : "The interpreter had to be ended; the session's state is lost.\n");
}

static void note_end(struct execution *execution, const struct job *job)
{
    const char *how = job->cause == JOB_OUT_OF_MEMORY ? "ran out of memory"
                      : job->signal                   ? "was killed by a signal"
                                                      : "exited";

    execution->cause = job->cause;
    execution->answer.status = job->exit_code;
    buf_printf(&execution->notes, "The interpreter %s; the session's state is lost.\n", how);
}

static void converse(struct execution *execution, struct session *session, const char *path)
{
    struct interpreter *interpreter = session->interpreter;

    /* What a thread or a child has written since the last call comes first. */
    if (!execution->only_check)
        job_set_parent(interpreter->job, execution->job);
    int r = execution->only_check ? 0 : bring_up_to_date(execution, interpreter);
    int64_t began = now_ms();
    r = r ?: run_snippet(execution, interpreter, path);
    execution->run_ms = now_ms() - began;

    bool survived = r == 0 || (r != -EPIPE && interrupt(execution, interpreter));
    job_set_parent(interpreter->job, NULL);
    if (r == -EPIPE)
        note_end(execution, interpreter->job);
    else if (r < 0)
        note_interruption(execution, r, survived);
    if (!survived)
        session_end_interpreter(session);
    if (execution->only_check &&
        (r < 0 || (execution->answer.status && !execution->answer.invalid_line)))
        execution->failure = error_set(&execution->error, EIO, "the %s parser gave no verdict. %s",
                                       execution->language->title, buf_string(&execution->notes));
}

static int execute(struct execution *execution, struct error *err)
{
    struct session *session = execution->turn.session;
    CLEANUP(snippet_remove) struct snippet snippet = {0};

    int r = session_await_turn(&execution->turn);
    if (r < 0)
        return error_sys(err, r, "stopped before the code had run");
    /* Saved code is run from where it lies, so that it finds the files beside it. */
    bool runs_in_place = execution->save && !execution->only_check;
    r = session_start(session, err)
            ?: runs_in_place ? save(execution, err)
                             : snippet_write(&snippet, execution, err);
    if (r < 0)
        return r;
    if (session->loss && !execution->only_check)
        buf_printf(&execution->notes,
                   "The earlier %s session %s, and its state is lost; this ran in a new one.\n",
                   execution->language->title, TAKE_PTR(session->loss));

    execution->has_begun = true;
    converse(execution, session, runs_in_place ? execution->path->real : snippet.path);
    if (execution->failure)
        return execution->failure;
    if (execution->answer.images_dropped)
        buf_printf(&execution->notes, "%zu figures did not fit; write them to files instead.\n",
                   execution->answer.images_dropped);
    return execution->save && execution->only_check && !execution->answer.invalid_line
               ? save(execution, err)
               : 0;
}

void execution_describe_check(const struct execution *execution, struct buf *out)
{
    const struct answer *answer = &execution->answer;

    if (answer->invalid_line) {
        buf_printf(out, "%s syntax error on line %" PRId64 ": %s", execution->language->title,
                   answer->invalid_line, answer->invalid_message);
        return;
    }
    buf_puts(out, "Syntax validation successful");
    if (execution->path)
        buf_printf(out, " for %s", execution->path->shown);
}

/* job_wait answers in text, so figures become files. */
static void store_figures(struct execution *execution)
{
    char id[JOB_ID_SIZE];
    struct error err;

    for (size_t i = 0; i < execution->answer.image_count; i++) {
        AUTO_FREE char *path =
            xasprintf("/tmp/figure-%s-%zu.png", job_id(execution->job, id), i + 1);

        if (fs_replace(path, buf_slice(&execution->answer.images[i]), 0644, &err) == 0)
            buf_printf(&execution->notes, "A figure is in %s; file_read shows it.\n", path);
        else
            buf_printf(&execution->notes, "A figure is lost: %s.\n", err.message);
    }
}

/* With the caller gone, all that the reply would have said goes into the job's output. */
static void log_outcome(struct execution *execution)
{
    AUTO_BUF struct buf verdict = {0};

    store_figures(execution);
    if (execution->failure) {
        buf_printf(&execution->notes, "%s\n", execution->error.message);
    } else if (execution->only_check) {
        execution_describe_check(execution, &verdict);
        buf_putc(&verdict, '\n');
    }
    job_append(execution->job, JOB_STDOUT, buf_slice(&verdict));
    job_append(execution->job, JOB_STDERR, buf_slice(&execution->notes));
}

static void execution_free(struct execution *execution)
{
    job_unref(execution->job);
    answer_free(&execution->answer);
    buf_free(&execution->code);
    budget_release(&execution->share);
    buf_free(&execution->notes);
    free(execution->path);
    free(execution);
}

static void work(void *argument)
{
    struct execution *execution = argument;

    execution->failure = execution->failure ?: execute(execution, &execution->error);
    session_leave(&execution->turn);

    bool failed = execution->failure || (execution->only_check && execution->answer.invalid_line);
    if (execution->turn.unattended)
        log_outcome(execution);
    job_finish(execution->job, W_EXITCODE(failed ? 1 : execution->answer.status, 0),
               execution->cause == JOB_SIGNALED ? JOB_EXITED : execution->cause);
    if (execution->turn.unattended)
        execution_free(execution);
}

void execution_start(struct execution *execution, const struct language *language,
                     const char *session_id)
{
    AUTO_BUF struct buf command = {0};

    if (execution->code.len > SHORT_CODE_MAX) {
        SCOPED_TIMEOUT(ROOM_WAIT_MS);

        execution->failure =
            budget_take(&all_code, execution->code.len, &execution->share, &execution->error);
    }
    buf_printf(&command, "%s: ", language->name);
    utf8_append_text(&command,
                     utf8_trim_end(slice_head(buf_slice(&execution->code), COMMAND_SHOWN_MAX)));
    execution->language = language;
    refusals_read();
    execution->job = execution->turn.job = job_open(JOB_COMMAND, buf_string(&command));
    session_join(&execution->turn, language, session_id);
    execution->job->fiber = fiber_start(NULL, work, execution);
}

void execution_release(struct execution *execution)
{
    if (execution->job && execution->job->running)
        execution->turn.unattended = true;
    else
        execution_free(execution);
}
