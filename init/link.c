#include "init/link.h"

#include "init/docker.h"
#include "init/loop.h"
#include "init/service.h"

#include <sys/socket.h>

static void on_ready(struct watch *watch);

static struct watch agent = {.fd = -1, .ready = on_ready};

static struct {
    const char *part;
    char *why;
} degraded[CONTROL_DEGRADED_MAX];
static size_t degraded_count, degraded_sent;

static bool ending_owed, done_owed;
static struct control_message done;

int link_open(void)
{
    int ends[2];

    loop_close(&agent);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    agent.fd = ends[0];
    degraded_sent = 0;
    docker_report_again();
    service_report_again();
    done = control_message(CONTROL_DONE, NULL, NULL);
    done_owed = true;
    return ends[1];
}

void link_report_degraded(const char *part, const struct error *why)
{
    if (degraded_count == ARRAY_SIZE(degraded))
        return;
    degraded[degraded_count].part = part;
    degraded[degraded_count++].why = strdup(why->message);
}

void link_report_ending(void)
{
    ending_owed = true;
    link_flush();
}

static int send_news(void)
{
    struct control_message ending = control_message(CONTROL_ENDING, NULL, NULL);
    int r;

    if (ending_owed && (r = control_send(agent.fd, &ending, -1)) < 0)
        return r;
    ending_owed = false;
    for (; degraded_sent < degraded_count; degraded_sent++) {
        struct control_message message = control_message(
            CONTROL_DEGRADED, degraded[degraded_sent].part, degraded[degraded_sent].why);

        if ((r = control_send(agent.fd, &message, -1)) < 0)
            return r;
    }
    if ((r = docker_report(agent.fd)) < 0 || (r = service_report(agent.fd)) < 0)
        return r;
    if (done_owed && (r = control_send(agent.fd, &done, -1)) < 0)
        return r;
    done_owed = false;
    return 0;
}

void link_flush(void)
{
    if (agent.fd < 0)
        return;

    /* No request is read while the agent is behind. */
    int r = send_news();
    if (r == -EPIPE)
        loop_close(&agent);
    else
        loop_watch(&agent, r == -EAGAIN ? POLLOUT : POLLIN);
}

static int obey(const struct control_message *request, int *fd, struct error *err)
{
    switch (request->kind) {
    case CONTROL_START:
        return service_start(request, fd, err);
    case CONTROL_STOP:
        service_stop(request->name);
        return 0;
    case CONTROL_FORGET:
        return service_forget(request->name, err);
    default:
        return error_set(err, EINVAL, "init does not know this request");
    }
}

static void on_ready(struct watch *watch)
{
    struct control_message request;
    AUTO_CLOSE int fd = -1;
    struct error err;

    int r = watch->events == POLLIN ? control_receive(watch->fd, &request, &fd) : -EAGAIN;
    if (r == -EPIPE)
        loop_close(watch);
    if (r == -EPIPE || r == -EAGAIN)
        return;

    r = r < 0 ? error_set(&err, r, "init cannot read this request") : obey(&request, &fd, &err);
    done = control_message(CONTROL_DONE, NULL, r < 0 ? err.message : NULL);
    done_owed = true;
}
