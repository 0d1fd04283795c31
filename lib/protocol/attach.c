/*
 * The standard streams are left blocking: their flags are shared with other processes, such as the
 * user's shell. The peer is a workstation, and so is not trusted.
 */
#include "lib/protocol/attach.h"

#include "lib/base/escape.h"
#include "lib/base/log.h"
#include "lib/base/output.h"
#include "lib/base/screen_guard.h"
#include "lib/base/utf8.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

#define SHELL_SAFE LETTERS_AND_DIGITS "_./+-"
#define EXIT_STATUS_MAX 255
#define BROKEN_PIPE_TIMEOUT_MS 5000

/* Whoever presses Ctrl-C this often means it. */
#define INTERRUPTS_BEFORE_KILL 3

static const int watched_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGWINCH};

struct sink {
    int fd;
    bool defused; /* it is a person's terminal, which they have not handed over */
    struct buf unfinished;
    struct screen_guard *guard; /* or they have, but only to draw on */
};

struct session {
    struct stream *stream;
    struct sink out, err;
    struct screen_guard guard;
    bool reading, terminal, outlives_client;
    struct fiber *receiver;
    int leaving_signal; /* for which the receiver was cancelled */
    size_t unacknowledged;
    sigset_t pending;
    unsigned interrupts;
    struct event signals[ARRAY_SIZE(watched_signals)], readable;
    struct waitq work;
    bool raw;
    struct termios modes;
};

static struct session session_new(bool terminal)
{
    return (struct session){
        .out = {.fd = STDOUT_FILENO, .defused = !terminal && isatty(STDOUT_FILENO)},
        .err = {.fd = STDERR_FILENO, .defused = !terminal && isatty(STDERR_FILENO)},
    };
}

static bool is_ready(int fd, short events, int timeout_ms)
{
    return poll(&(struct pollfd){fd, events, 0}, 1, timeout_ms) > 0;
}

static int sink_write(struct sink *sink, struct slice bytes, enum screen_age age)
{
    AUTO_BUF struct buf safe = {0};

    if (sink->guard) {
        screen_guard_pass(sink->guard, bytes, age, &safe);
        bytes = buf_slice(&safe);
    } else if (sink->defused) {
        buf_append(&sink->unfinished, bytes);
        bytes = escape_trim_end(buf_slice(&sink->unfinished));
        output_defuse(&safe, bytes);
        buf_consume(&sink->unfinished, bytes.len);
        bytes = buf_slice(&safe);
    }
    while (bytes.len) {
        ssize_t n = write(sink->fd, bytes.data, bytes.len);

        if (n >= 0)
            bytes = slice_skip(bytes, (size_t)n);
        else if (errno == EAGAIN)
            is_ready(sink->fd, POLLOUT, -1);
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

static void restore_screen(struct screen_guard *guard)
{
    AUTO_BUF struct buf restoring = {0};

    screen_guard_end(guard, &restoring);
    sink_write(&(struct sink){.fd = STDOUT_FILENO}, buf_slice(&restoring), SCREEN_LIVE);
}

static void session_release(struct session *session)
{
    for (size_t i = 0; i < ARRAY_SIZE(session->signals); i++)
        if (event_initialized(&session->signals[i]))
            event_del(&session->signals[i]);
    if (event_initialized(&session->readable))
        event_del(&session->readable);
    if (session->out.guard)
        restore_screen(session->out.guard);
    if (session->raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &session->modes);
    buf_free(&session->out.unfinished);
    buf_free(&session->err.unfinished);
    stream_close(session->stream);
}

static void on_event(evutil_socket_t source, short events, void *argument)
{
    struct session *session = argument;

    if (events & EV_SIGNAL)
        sigaddset(&session->pending, source);
    fiber_wake(&session->work);
}

static uint32_t terminal_size(void)
{
    struct winsize size = {0};

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) < 0)
        ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    return (uint32_t)size.ws_row << 16 | size.ws_col;
}

static int detach(struct session *session, int signal)
{
    session->leaving_signal = signal;
    if (session->receiver)
        fiber_cancel(session->receiver);
    return -ECANCELED;
}

static int send_signal(struct session *session, int signal)
{
    sigdelset(&session->pending, signal);
    if (signal == SIGWINCH)
        return attach_write_number(session->stream, ATTACH_RESIZE, terminal_size());
    if (session->outlives_client)
        return detach(session, signal);
    if (signal == SIGINT && ++session->interrupts >= INTERRUPTS_BEFORE_KILL)
        signal = SIGKILL;
    return attach_write_number(session->stream, ATTACH_SIGNAL, (uint32_t)signal);
}

static int send_input(struct session *session)
{
    char bytes[ATTACH_FRAME_MAX];
    ssize_t n = read(STDIN_FILENO, bytes, sizeof(bytes));

    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (n <= 0 && session->terminal && session->outlives_client) /* the window has closed */
        return detach(session, SIGHUP);
    size_t len = n > 0 ? (size_t)n : 0;
    session->reading = len > 0;
    session->unacknowledged += len;
    return attach_write(session->stream, ATTACH_STDIN, SLICE(bytes, len));
}

static int send_next(struct session *session)
{
    for (int signal = 1; signal < NSIG; signal++)
        if (sigismember(&session->pending, signal) == 1)
            return send_signal(session, signal);

    if (session->reading && session->unacknowledged + ATTACH_FRAME_MAX <= ATTACH_INPUT_WINDOW) {
        /* A file is always ready, and cannot be watched. */
        if (is_ready(STDIN_FILENO, POLLIN, 0))
            return send_input(session) ?: fiber_share();
        event_add(&session->readable, NULL);
    }
    return fiber_wait(&session->work);
}

static void run_sender(void *argument)
{
    while (send_next(argument) == 0)
        continue;
}

static void watch_input_and_signals(struct session *session)
{
    for (size_t i = 0; i < ARRAY_SIZE(watched_signals); i++) {
        struct sigaction inherited;

        /* Under nohup, or in a script's background, a signal is meant to go unheard. */
        if (sigaction(watched_signals[i], NULL, &inherited) == 0 && inherited.sa_handler == SIG_IGN)
            continue;
        evsignal_assign(&session->signals[i], fiber_event_base(), watched_signals[i], on_event,
                        session);
        event_add(&session->signals[i], NULL);
    }
    event_assign(&session->readable, fiber_event_base(), STDIN_FILENO, EV_READ, on_event, session);
}

static int show(struct session *session, int type, struct slice bytes)
{
    switch (type) {
    case ATTACH_STDOUT:
        return sink_write(&session->out, bytes, SCREEN_LIVE);
    case ATTACH_STDERR:
        return sink_write(&session->err, bytes, SCREEN_LIVE);
    case ATTACH_REPLAYED:
        return sink_write(&session->out, bytes, SCREEN_REPLAYED);
    case ATTACH_PAST:
        return sink_write(&session->out, bytes, SCREEN_PAST);
    default:
        return 0;
    }
}

/* Copies output until the last frame, which it parses. Fails with -EPIPE if the reader has gone. */
static int receive(struct session *session, cJSON **end, struct error *err)
{
    AUTO_BUF struct buf payload = {0};

    for (int r = 0; r == 0; r = fiber_share()) {
        int type = attach_read(session->stream, &payload);
        struct slice bytes = buf_slice(&payload);

        if (type <= 0)
            break;
        if (type == ATTACH_END)
            return json_parse(bytes, end, err);
        if (type == ATTACH_TAKEN) {
            session->unacknowledged -= MIN(session->unacknowledged, attach_number(bytes));
            fiber_wake(&session->work);
        } else if ((r = show(session, type, bytes)) < 0) {
            return error_sys(err, r, "cannot write the output");
        }
    }
    return error_set(err, ECONNRESET, "the connection to the workstation was lost");
}

static void await_end(struct session *session)
{
    AUTO_BUF struct buf payload = {0};
    SCOPED_TIMEOUT(BROKEN_PIPE_TIMEOUT_MS);

    while (attach_read(session->stream, &payload) > 0 && fiber_share() == 0)
        continue;
}

static void append_quoted(struct buf *script, const char *word)
{
    if (*word && !word[strspn(word, SHELL_SAFE)]) {
        buf_puts(script, word);
        return;
    }
    buf_putc(script, '\'');
    for (; *word; word++)
        if (*word == '\'')
            buf_puts(script, "'\"'\"'");
        else
            buf_putc(script, *word);
    buf_putc(script, '\'');
}

static int describe_command(const struct cli *cli, char *const *words, cJSON *params,
                            struct error *err)
{
    cJSON *env = cJSON_AddObjectToObject(params, "env");
    AUTO_BUF struct buf script = {0};

    for (char *const *word = words; *word; word++) {
        if (word > words)
            buf_putc(&script, ' ');
        if (words[1])
            append_quoted(&script, *word);
        else
            buf_puts(&script, *word);
    }
    if (!utf8_is_text(buf_slice(&script)))
        return error_set(err, CLI_EUSAGE,
                         "the command is not UTF-8; write other bytes as $'\\xff'");
    if (*words)
        json_set_text(params, "command", buf_slice(&script));
    json_set_string(params, "cwd", cli_option(cli, "cwd"));

    for (const struct cli_given *option = cli->given; option->name; option++) {
        if (!streq(option->name, "env"))
            continue;
        AUTO_FREE char *name = xstrdup(option->value);
        char *equals = strchr(name, '=');
        if (!equals)
            return error_set(err, CLI_EUSAGE, "--env needs NAME=VALUE");
        *equals = '\0';
        json_set_string(env, name, equals + 1);
    }
    return 0;
}

static void enter_raw_mode(struct session *session)
{
    if (tcgetattr(STDIN_FILENO, &session->modes) < 0)
        return;

    struct termios raw = session->modes;
    cfmakeraw(&raw);
    session->raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
}

void attach_describe(struct attach *attach, cJSON *params)
{
    /* Reading a terminal from the background would stop this process. */
    pid_t foreground = tcgetpgrp(STDIN_FILENO);

    attach->reads_input &= foreground < 0 || foreground == getpgrp();
    json_set_bool(params, "stdin", attach->reads_input);
    json_set_bool(params, "tty", attach->terminal);
    json_set_int(params, "rows", terminal_size() >> 16);
    json_set_int(params, "columns", terminal_size() & UINT16_MAX);
}

struct reception {
    struct session *session;
    cJSON **end;
    struct error *err;
    int result;
};

static void run_receiver(void *argument)
{
    struct reception *reception = argument;

    reception->result = receive(reception->session, reception->end, reception->err);
    reception->session->receiver = NULL;
}

/* Returns the signal that made it detach, if one did. */
static int converse(struct attach *attach, cJSON **end, struct error *err)
{
    CLEANUP(session_release)
    struct session session = session_new(attach->terminal && !attach->is_guarded);
    struct reception reception = {&session, end, err, -ECANCELED};
    AUTO_GROUP struct fiber_group sender = {0}, receiver = {0};

    session.stream = TAKE_PTR(attach->stream);
    session.reading = attach->reads_input;
    session.terminal = attach->terminal;
    session.outlives_client = attach->outlives_client;
    session.out.guard = attach->terminal && attach->is_guarded ? &session.guard : NULL;
    watch_input_and_signals(&session);
    if (attach->terminal && session.reading)
        enter_raw_mode(&session);
    session.receiver = fiber_start(&receiver, run_receiver, &reception);
    fiber_start(&sender, run_sender, &session);
    fiber_group_wait(&receiver, 0);

    int r = reception.result;
    if (r < 0 && session.leaving_signal)
        return session.leaving_signal;
    if (r == 0 || r == -ECONNRESET)
        return r;
    if (attach->outlives_client)
        return SIGHUP;

    /* As in a local pipeline, a command whose reader has gone gets SIGPIPE. */
    sigaddset(&session.pending, SIGPIPE);
    fiber_wake(&session.work);
    await_end(&session);
    return r;
}

int attach_join(struct attach *attach, const cJSON *job, struct error *err)
{
    AUTO_JSON cJSON *end = NULL;

    int r = converse(attach, &end, err);
    if (r == -ECONNRESET && !attach->terminal)
        return error_set(err, r, "%s; job %s may still be running", err->message,
                         json_get_string(job, "jobId") ?: "");
    attach->is_detached = r > 0 || json_get_bool(end, "running", false);
    if (r > 0)
        return 128 + r;
    if (r < 0)
        return r == -EPIPE ? 128 + SIGPIPE : r;
    if (json_get_string(end, "note"))
        log_line("%s", json_get_string(end, "note"));

    int64_t status = json_get_int(end, "exitCode", -1);
    return status >= 0 && status <= EXIT_STATUS_MAX ? (int)status : EXIT_FAILURE;
}

int attach_exec(const struct cli *cli, char *const *words, attach_opener *open, struct error *err)
{
    AUTO_JSON cJSON *params = cJSON_CreateObject(), *job = NULL;
    struct attach attach = {.terminal = cli_option(cli, "tty") || (!*words && isatty(STDIN_FILENO)),
                            .reads_input = !cli_option(cli, "no-stdin"),
                            .is_guarded = isatty(STDOUT_FILENO)};

    attach_describe(&attach, params);
    return describe_command(cli, words, params, err)
               ?: open(cli, "berth/exec", params, &attach.stream, &job, err)
               ?: attach_join(&attach, job, err);
}

int attach_logs(const struct cli *cli, const char *job, bool follow, attach_opener *open,
                struct error *err)
{
    AUTO_JSON cJSON *params = cJSON_CreateObject(), *result = NULL, *end = NULL;
    CLEANUP(session_release) struct session session = session_new(false);

    json_set_string(params, "job", job);
    json_set_bool(params, "follow", follow);
    int r = open(cli, "berth/logs", params, &session.stream, &result, err)
                ?: receive(&session, &end, err);
    return r == -EPIPE ? 0 : r;
}
