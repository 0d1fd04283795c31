#include "init/outer/dns.h"

#include "init/outer/ids.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/linux/resolver.h"
#include "lib/protocol/fence.h"

#include <arpa/inet.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define DNS_PORT 53
#define QUERIES_MAX 128
#define QUERY_SECONDS 20
#define NOBODY (IDS_FIRST - 1)
#define EMPTY_FOLDER "/empty"

static struct sockaddr_in server = {.sin_family = AF_INET};
static char bytes[UINT16_MAX];

/* Returns, in a child that lasts for one query, a connection to the server. */
static int fork_and_connect(int type)
{
    static unsigned children;

    while (waitpid(-1, NULL, children < QUERIES_MAX ? WNOHANG : 0) > 0)
        children--;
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

static void __attribute__((noreturn)) relay(int datagrams, int streams)
{
    struct pollfd listeners[] = {{0, POLLIN, 0}, {1, POLLIN, 0}};
    sigset_t none;

    sigemptyset(&none);
    mkdir(EMPTY_FOLDER, 0555);
    if (dup2(datagrams, 0) < 0 || dup2(streams, 1) < 0 || chroot(EMPTY_FOLDER) < 0 ||
        chdir("/") < 0 || setgroups(0, NULL) < 0 || setgid(NOBODY) < 0 || setuid(NOBODY) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0 ||
        close_range(STDERR_FILENO, ~0U, 0) < 0) {
        log_line("cannot relay DNS: %s", strerror(errno));
        _exit(EXIT_FAILURE);
    }
    for (;;) {
        poll(listeners, ARRAY_SIZE(listeners), -1);
        if (listeners[0].revents)
            pass_datagram(0);
        if (listeners[1].revents)
            pass_stream(1);
    }
}

int dns_start_relay(const char *resolver_file, struct error *err)
{
    struct sockaddr_in gateway = {AF_INET, htons(DNS_PORT), {inet_addr(FENCE_GATEWAY)}, {0}};
    struct ip_range servers[RESOLVER_SERVERS_MAX];

    for (size_t i = resolver_read(resolver_file, servers); i > 0; i--)
        if (ip_range_is_in(&servers[i - 1], "127.0.0.0/8"))
            memcpy(&server.sin_addr, servers[i - 1].first, sizeof(server.sin_addr));
    if (!server.sin_addr.s_addr)
        return 0;
    server.sin_port = gateway.sin_port;

    AUTO_CLOSE int datagrams = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    AUTO_CLOSE int streams = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (bind(datagrams, &gateway, sizeof(gateway)) < 0 ||
        bind(streams, &gateway, sizeof(gateway)) < 0 || listen(streams, QUERIES_MAX) < 0)
        return error_errno(err, "cannot listen for DNS");

    pid_t pid = fork();
    if (pid == 0)
        relay(datagrams, streams);
    return pid < 0 ? error_errno(err, "cannot relay DNS") : 0;
}
