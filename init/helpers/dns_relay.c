#include "init/helpers/dns_relay.h"

#include "lib/base/fs.h"
#include "lib/linux/shrink.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#define QUERIES_MAX 128
#define QUERY_SECONDS 20

static struct sockaddr_in server;
static char bytes[UINT16_MAX];
static unsigned children;

/* Returns, in a child that lasts for one query, a connection to the server. */
static int fork_and_connect(int type)
{
    pid_t pid = fork();

    children += pid > 0;
    if (pid != 0)
        return -1;

    alarm(QUERY_SECONDS);
    int fd = socket(AF_INET, type, 0);
    if (connect(fd, &server, sizeof(server)) < 0)
        _exit(EXIT_FAILURE);
    return fd;
}

static void pass_datagram(int listener)
{
    struct sockaddr_in client;
    socklen_t size = sizeof(client);

    ssize_t len = recvfrom(listener, bytes, sizeof(bytes), 0, &client, &size);
    int fd = len < 0 ? -1 : fork_and_connect(SOCK_DGRAM);
    if (fd < 0)
        return;
    if (send(fd, bytes, (size_t)len, 0) >= 0 && (len = recv(fd, bytes, sizeof(bytes), 0)) >= 0)
        sendto(listener, bytes, (size_t)len, 0, &client, size);
    _exit(EXIT_SUCCESS);
}

static void pass_stream(int listener)
{
    AUTO_CLOSE int client = accept(listener, NULL, NULL);
    int fd = client < 0 ? -1 : fork_and_connect(SOCK_STREAM);
    struct pollfd ends[] = {{client, POLLIN, 0}, {fd, POLLIN, 0}};

    if (fd < 0)
        return;
    while (poll(ends, ARRAY_SIZE(ends), -1) > 0) {
        bool from = ends[1].revents;
        ssize_t len = read(ends[from].fd, bytes, sizeof(bytes));

        if (len <= 0 || fd_write_all(ends[!from].fd, SLICE(bytes, (size_t)len)) < 0)
            break;
    }
    _exit(EXIT_SUCCESS);
}

static void end_wait(UNUSED int number)
{
}

void dns_relay_run(int datagrams, int streams, const struct sockaddr_in *to)
{
    struct pollfd listeners[] = {{datagrams, POLLIN, 0}, {streams, POLLIN, 0}};
    sigset_t child_ends, waiting;

    sigemptyset(&child_ends);
    sigaddset(&child_ends, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ends, &waiting);
    signal(SIGCHLD, end_wait);
    shrink_process();
    for (server = *to;;) {
        while (waitpid(-1, NULL, children < QUERIES_MAX ? WNOHANG : 0) > 0)
            children--;
        if (ppoll(listeners, ARRAY_SIZE(listeners), NULL, &waiting) < 0)
            continue;
        if (listeners[0].revents)
            pass_datagram(datagrams);
        if (listeners[1].revents)
            pass_stream(streams);
    }
}
