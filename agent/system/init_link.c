#include "agent/system/init_link.h"

#include "agent/exec/process.h"

#include "lib/base/slice.h"
#include "lib/io/fiber.h"

#include <fcntl.h>

/* Init answers at once. This only keeps a call from hanging if init has been stopped. */
#define ANSWER_TIMEOUT_MS 10000

static struct {
    int socket;
    init_link_observer *observer;
    struct init_report report;
    bool reported, answer_due;
    char *refusal; /* from the last CONTROL_DONE */
    struct waitq answered;
    struct fiber_lock turn;
} init = {.socket = -1};

static void add_degraded(const struct control_message *message)
{
    struct init_report *report = &init.report;

    if (report->degraded_count == CONTROL_DEGRADED_MAX)
        return;
    report->degraded =
        xreallocarray(report->degraded, report->degraded_count + 1, sizeof(*message));
    report->degraded[report->degraded_count++] = *message;
}

static void take_in(const struct control_message *message, int *fd)
{
    if (message->kind == CONTROL_DOCKER) {
        init.report.docker = *message;
    } else if (message->kind == CONTROL_DEGRADED) {
        add_degraded(message);
    } else if (message->kind == CONTROL_SERVICE) {
        init.observer(message, TAKE_FD(*fd));
    } else if (message->kind == CONTROL_ENDING) {
        process_wind_down();
    } else if (message->kind == CONTROL_DONE) {
        free(init.refusal);
        init.refusal = message->text[0] ? xstrdup(message->text) : NULL;
        init.reported = true;
        init.answer_due = false;
        fiber_wake(&init.answered);
    }
}

static void follow(UNUSED void *argument)
{
    for (int r = 0; r != -EPIPE && fiber_wait_readable(init.socket) == 0;) {
        struct control_message message;
        AUTO_CLOSE int fd = -1;

        r = control_receive(init.socket, &message, &fd);
        if (r == 0)
            take_in(&message, &fd);
    }
    fd_close(&init.socket);
    fiber_wake(&init.answered);
}

void init_link_start(init_link_observer *observer)
{
    int64_t fd;

    if (slice_to_int(slice_of(getenv(CONTROL_FD_VARIABLE)), 0, INT32_MAX, &fd) < 0 ||
        fcntl((int)fd, F_SETFD, FD_CLOEXEC) < 0)
        return;
    unsetenv(CONTROL_FD_VARIABLE);
    init.socket = (int)fd;
    init.observer = observer;
    init.answer_due = true;
    fiber_start(NULL, follow, NULL);
}

static int await_answer(struct error *err)
{
    SCOPED_TIMEOUT(ANSWER_TIMEOUT_MS);
    int r = 0;

    while (r == 0 && init.socket >= 0 && init.answer_due)
        r = fiber_wait(&init.answered);
    if (init.socket < 0)
        return error_set(err, ENOTCONN, "this agent was not started by berth-init");
    return r < 0 ? error_sys(err, r, "berth-init did not answer") : 0;
}

int init_link_await(struct error *err)
{
    return init.reported && init.socket >= 0 ? 0 : await_answer(err);
}

const struct init_report *init_link_report(void)
{
    return &init.report;
}

int init_link_request(const struct control_message *request, int fd, struct error *err)
{
    int r = fiber_lock(&init.turn);
    if (r < 0)
        return error_sys(err, r, "cannot ask berth-init");
    AUTO(fiber_unlock) UNUSED struct fiber_lock *turn = &init.turn;

    /* The last caller may have been cancelled before its answer came. */
    if ((r = await_answer(err)) < 0)
        return r;
    if ((r = control_send(init.socket, request, fd)) < 0)
        return error_sys(err, r, "cannot ask berth-init");
    init.answer_due = true;
    if ((r = await_answer(err)) < 0)
        return r;
    return init.refusal ? error_set(err, EINVAL, "%s", init.refusal) : 0;
}
