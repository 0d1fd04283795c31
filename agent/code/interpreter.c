#include "agent/code/interpreter.h"

#include "agent/exec/environment.h"
#include "agent/exec/process.h"
#include "lib/base/digest.h"
#include "lib/base/fs.h"
#include "lib/io/stream.h"

#include <fcntl.h>
#include <signal.h>

#define WORDS_MAX 8
#define REQUEST_FD 3
#define REPLY_FD 4
#define IMAGE_BYTES_MAX (16 * MIB) /* in one answer */
#define ALL_IMAGES_MAX (64 * MIB)
#define REPLY_LINE_MAX (IMAGE_BYTES_MAX / 3 * 4 + KIB)
#define PNG_SIGNATURE "\x89PNG"

static struct budget all_images = {.name = "memory for figures", .limit = ALL_IMAGES_MAX};

void answer_free(struct answer *answer)
{
    for (size_t i = 0; i < ANSWER_IMAGES_MAX; i++)
        buf_free(&answer->images[i]);
    budget_release(&answer->image_share);
}

/* It does not wait for room, since the answer may hold a share already. */
static void take_image(struct answer *answer, struct slice base64, bool is_whole)
{
    AUTO_BUF struct buf image = {0};
    struct budget_share *share = &answer->image_share;

    if (is_whole && answer->image_count < ANSWER_IMAGES_MAX &&
        base64_decode_append(&image, base64) == 0 &&
        slice_starts_with(buf_slice(&image), PNG_SIGNATURE) &&
        share->bytes + image.len <= IMAGE_BYTES_MAX &&
        budget_try_grow(&all_images, share->bytes + image.len, share))
        answer->images[answer->image_count++] = TAKE_VALUE(image, (struct buf){0});
    else
        answer->images_dropped++;
}

static void take_reply(struct interpreter *interpreter, struct slice line, bool is_whole)
{
    struct answer *answer = interpreter->answer;
    struct slice number;
    int64_t status;

    if (slice_eat(&line, "done ") && slice_to_int(line, 0, INT32_MAX, &status) == 0) {
        if (answer)
            answer->status = (int)(status & 0xff);
        interpreter->busy = false;
        fiber_wake(&interpreter->job->changed);
    } else if (answer && slice_eat(&line, "image ")) {
        take_image(answer, line, is_whole);
    } else if (answer && slice_eat(&line, "invalid ") && slice_split(&line, ' ', &number)) {
        if (slice_to_int(number, 1, INT32_MAX, &answer->invalid_line) < 0)
            answer->invalid_line = 1;
        slice_copy(slice_head(line, ANSWER_MESSAGE_MAX - 1), answer->invalid_message,
                   ANSWER_MESSAGE_MAX);
    }
}

/* What is left of a line that is too long reads as a line of its own, and means nothing. */
static void read_replies(void *argument)
{
    struct interpreter *interpreter = argument;

    for (;;) {
        AUTO_BUF struct buf line = BUF_LIMITED(REPLY_LINE_MAX);

        int r = fiber_share() ?: stream_read_line(interpreter->stream, &line);
        if (r <= 0 && r != -EMSGSIZE)
            return;
        take_reply(interpreter, buf_slice(&line), r > 0);
    }
}

static int find_driver(const struct language *language, char **driver, struct error *err)
{
    AUTO_FREE char *folder = fs_own_folder();
    if (!folder)
        return error_errno(err, "cannot find the agent's own folder");

    AUTO_FREE char *path = xasprintf("%s/drivers/%s", folder, language->driver);
    if (access(path, R_OK) < 0)
        return error_errno(err, "code sessions need the whole bundle, but cannot read %s", path);
    *driver = TAKE_PTR(path);
    return 0;
}

/* Pipes and not a socket, because shells and the JVM reopen them by way of /dev/fd. */
static int spawn(struct interpreter *interpreter, struct process_spec *spec, struct error *err)
{
    int requests[2], replies[2];

    if (pipe2(requests, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    AUTO_CLOSE int its_input = requests[0], our_output = requests[1];
    if (pipe2(replies, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make a pipe");
    AUTO_CLOSE int our_input = replies[0], its_output = replies[1];

    spec->fds[REQUEST_FD] = its_input;
    spec->fds[REPLY_FD] = its_output;
    int r = process_start(spec, &interpreter->job, err);
    if (r == -ENOPKG)
        return error_set(err, r,
                         "%s is not installed here; install it, or leave out workspace_id to use "
                         "the scratch sandbox",
                         spec->argv[0]);
    if (r == 0)
        interpreter->stream = stream_from_fds(TAKE_FD(our_input), TAKE_FD(our_output));
    return r;
}

int interpreter_start(const struct language *language, const char *session_id,
                      struct interpreter **started, struct error *err)
{
    AUTO_FREE char *title = xasprintf("%s session \"%s\"", language->name, session_id);
    AUTO_FREE struct interpreter *interpreter = NEW(struct interpreter);
    AUTO_FREE char *driver = NULL, **envp = NULL;
    const char *argv[WORDS_MAX] = {0};
    size_t count = 0;

    int r = find_driver(language, &driver, err)
                ?: environment_build(ENVIRONMENT_UNATTENDED, NULL, &envp, err);
    if (r < 0)
        return r;
    for (; language->command[count]; count++)
        argv[count] = language->command[count];
    argv[count++] = driver;
    argv[count] = language->shares_driver ? language->name : NULL;

    struct process_spec spec = {.kind = JOB_SERVICE, .command = title, .argv = argv, .envp = envp};
    if ((r = spawn(interpreter, &spec, err)) < 0)
        return r;
    interpreter->language = language;
    interpreter->envp = TAKE_PTR(envp);
    interpreter->busy = true;
    fiber_start(&interpreter->reader, read_replies, interpreter);
    *started = TAKE_PTR(interpreter);
    return 0;
}

void interpreter_free(struct interpreter *interpreter)
{
    SCOPED_SHIELD();

    if (!interpreter)
        return;
    if (interpreter->job->running)
        job_signal(interpreter->job, SIGKILL);
    job_await(interpreter->job);
    fiber_group_stop(&interpreter->reader);
    stream_close(interpreter->stream);
    job_unref(interpreter->job);
    free(interpreter->envp);
    free(interpreter);
}

int interpreter_ask(struct interpreter *interpreter, const char *verb, const char *argument,
                    struct answer *answer)
{
    AUTO_FREE char *request = xasprintf("%s %s\n", verb, argument);

    /* A write fails because the interpreter is ending, which the wait then sees. */
    interpreter->busy = true;
    stream_write(interpreter->stream, slice_of(request));
    return interpreter_await(interpreter, answer);
}

int interpreter_await(struct interpreter *interpreter, struct answer *answer)
{
    int r = 0;

    interpreter->answer = answer;
    while (r == 0 && interpreter->busy)
        r = interpreter->job->running ? fiber_wait(&interpreter->job->changed) : -EPIPE;
    interpreter->answer = NULL;
    job_drain(interpreter->job);
    return r;
}
