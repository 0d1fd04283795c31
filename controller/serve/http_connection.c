#include "controller/serve/http_connection.h"

#include <event2/event.h>
#include <limits.h>
#include <poll.h>

#define CONNECTION_MEMORY (32 * KIB) /* for a request's headers, and the buffers */
#define STRANGERS_MAX 1024           /* then the oldest goes, so they cannot keep a client out */
#define STRANGER_SECONDS 10

static struct MHD_Daemon *server;
static struct event *ready, *due;
static size_t connection_count, stranger_count;
static TAILQ_HEAD(, http_connection) strangers = TAILQ_HEAD_INITIALIZER(strangers);

static struct event *new_event(int fd, short events, event_callback_fn callback, void *argument)
{
    struct event *event = event_new(fiber_event_base(), fd, events, callback, argument);

    if (!event)
        abort(); /* out of memory, as in xmalloc */
    return event;
}

static void run_server(UNUSED evutil_socket_t fd, UNUSED short events, UNUSED void *unused)
{
    MHD_UNSIGNED_LONG_LONG ms;

    MHD_run(server);
    if (MHD_get_timeout(server, &ms) == MHD_YES)
        event_add(due, &(struct timeval){(time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000)});
    else
        evtimer_del(due);
}

struct http_connection *http_connection_of(struct MHD_Connection *mhd)
{
    return MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

/* The one that MHD_add_connection is being called for. */
static struct http_connection *opening;

static void on_connection(UNUSED void *unused, struct MHD_Connection *mhd, void **context,
                          enum MHD_ConnectionNotificationCode code)
{
    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        opening->mhd = mhd;
        *context = opening;
        return;
    }
    struct http_connection *connection = *context;
    event_del(connection->watch); /* while the descriptor is still open */
    connection->mhd = NULL;
    http_connection_drop(connection);
}

static int start_server(const struct http_callbacks *callbacks)
{
    server = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
        callbacks->progressed, NULL, MHD_OPTION_URI_LOG_CALLBACK, callbacks->began, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, callbacks->ended, NULL, MHD_OPTION_NOTIFY_CONNECTION,
        on_connection, NULL, MHD_OPTION_CONNECTION_LIMIT, UINT_MAX,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY, MHD_OPTION_END);
    if (!server)
        return -ENOMEM;
    int epoll = MHD_get_daemon_info(server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    ready = new_event(epoll, EV_READ | EV_PERSIST, run_server, NULL);
    due = new_event(-1, 0, run_server, NULL);
    event_add(ready, NULL);
    return 0;
}

static void stop_server(void)
{
    event_free(ready);
    event_free(due);
    MHD_stop_daemon(TAKE_PTR(server));
}

/* The library does not watch a paused connection. libevent reports a reset only as EV_WRITE. */
static void on_socket_changed(evutil_socket_t fd, UNUSED short events, void *argument)
{
    struct http_connection *connection = argument;

    if (poll(&(struct pollfd){fd, POLLRDHUP, 0}, 1, 0) == 1) {
        connection->hung_up = true;
        event_del(connection->watch);
        fiber_wake(&connection->changed);
    }
}

static void on_stranger_timeout(UNUSED evutil_socket_t fd, UNUSED short events, void *connection)
{
    http_connection_drop(connection);
}

void http_connection_open(struct http_connection *connection, int fd, bool stranger,
                          const struct http_callbacks *callbacks)
{
    const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};

    connection_count++;
    connection->fd = fd;
    connection->watch =
        new_event(fd, EV_CLOSED | EV_WRITE | EV_ET | EV_PERSIST, on_socket_changed, connection);
    connection->stranger_timer = new_event(-1, 0, on_stranger_timeout, connection);
    http_connection_set_stranger(connection, stranger);
    if (server || start_server(callbacks) == 0) {
        opening = connection;
        MHD_add_connection(server, fd, &nowhere, sizeof(nowhere));
        run_server(-1, 0, NULL); /* from version 1.0 on, only this takes it in */
        opening = NULL;
    } else {
        close(fd);
    }
    if (!connection->mhd || event_add(connection->watch, NULL) < 0)
        http_connection_drop(connection);
}

/* The library has no call for this. It closes a socket that fails, or at the latest times out. */
void http_connection_close(struct http_connection *connection)
{
    SCOPED_SHIELD();

    http_connection_drop(connection);
    if (connection->mhd) {
        shutdown(connection->fd, SHUT_RDWR);
        MHD_set_connection_option(connection->mhd, MHD_CONNECTION_OPTION_TIMEOUT, 1U);
        http_connection_resume(connection);
    }
    while (connection->mhd)
        fiber_wait(&connection->changed);
    event_free(connection->watch);
    event_free(connection->stranger_timer);
    if (--connection_count == 0 && server)
        stop_server();
}

void http_connection_pause(struct http_connection *connection)
{
    if (!TAKE_VALUE(connection->paused, true))
        MHD_suspend_connection(connection->mhd);
    fiber_wake(&connection->changed);
}

void http_connection_resume(struct http_connection *connection)
{
    if (!connection->mhd)
        return;
    if (TAKE_VALUE(connection->paused, false))
        MHD_resume_connection(connection->mhd);
    event_active(due, EV_TIMEOUT, 0);
    fiber_wake(&connection->changed);
}

void http_connection_drop(struct http_connection *connection)
{
    http_connection_set_stranger(connection, false);
    connection->dropped = true;
    fiber_wake(&connection->changed);
}

int http_connection_wait(struct http_connection *connection, int64_t ms)
{
    SCOPED_TIMEOUT(ms);

    if (connection->dropped)
        return -ECONNRESET;
    /* The library misses an end of input that comes with the last bytes. This signals it again. */
    if (connection->hung_up && !connection->paused)
        shutdown(connection->fd, SHUT_RD);
    return fiber_wait(&connection->changed);
}

void http_connection_set_stranger(struct http_connection *connection, bool stranger)
{
    if (connection->dropped || TAKE_VALUE(connection->stranger, stranger) == stranger)
        return;
    if (!stranger) {
        TAILQ_REMOVE(&strangers, connection, among_strangers);
        stranger_count--;
        evtimer_del(connection->stranger_timer);
        return;
    }
    if (stranger_count == STRANGERS_MAX)
        http_connection_drop(TAILQ_FIRST(&strangers));
    TAILQ_INSERT_TAIL(&strangers, connection, among_strangers);
    stranger_count++;
    event_add(connection->stranger_timer, &(struct timeval){.tv_sec = STRANGER_SECONDS});
}

static void discard_input(evutil_socket_t fd, UNUSED short events, void *connection)
{
    char bytes[CONNECTION_MEMORY];
    ssize_t n = read(fd, bytes, sizeof(bytes));

    if (n == 0 || (n < 0 && errno != EAGAIN))
        http_connection_drop(connection);
}

void http_connection_refuse(struct http_connection *connection, struct slice answer)
{
    if (connection->dropped)
        return;
    send(connection->fd, answer.data, answer.len, MSG_NOSIGNAL);
    shutdown(connection->fd, SHUT_WR);
    http_connection_set_stranger(connection, true);
    event_free(connection->watch);
    connection->watch = new_event(connection->fd, EV_READ | EV_PERSIST, discard_input, connection);
    event_add(connection->watch, NULL);
    while (http_connection_wait(connection, -1) == 0)
        continue;
}
