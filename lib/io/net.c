#include "lib/io/net.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/vm_sockets.h>
#include <netinet/tcp.h>
#include <sys/stat.h>
#include <sys/un.h>

/* The kernel gives no notice when a descriptor comes free, or a Unix backlog has room. */
#define RETRY_MS 20

int net_unix_address(const char *path, struct net_address *address, struct error *err)
{
    struct sockaddr_un un = {.sun_family = AF_UNIX};

    if (!slice_copy(slice_of(path), un.sun_path, sizeof(un.sun_path)))
        return error_set(err, ENAMETOOLONG,
                         "the socket path %s is longer than %zu bytes; use a shorter folder", path,
                         sizeof(un.sun_path) - 1);
    memcpy(&address->storage, &un, address->len = sizeof(un));
    return 0;
}

struct net_address net_vsock_address(uint32_t cid, uint32_t port)
{
    struct sockaddr_vm vm = {.svm_family = AF_VSOCK, .svm_cid = cid, .svm_port = port};
    struct net_address address = {.len = sizeof(vm)};

    memcpy(&address.storage, &vm, sizeof(vm));
    return address;
}

int net_ip_address(const char *host, uint16_t port, struct net_address *address, struct error *err)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};

    if (inet_pton(AF_INET, streq(host, "localhost") ? "127.0.0.1" : host, &v4.sin_addr) == 1)
        memcpy(&address->storage, &v4, address->len = sizeof(v4));
    else if (inet_pton(AF_INET6, host, &v6.sin6_addr) == 1)
        memcpy(&address->storage, &v6, address->len = sizeof(v6));
    else
        return error_set(err, EINVAL, "\"%s\" is not an IP address such as 127.0.0.1 or ::1", host);
    return 0;
}

char *net_http_url(const char *host, uint16_t port, const char *path)
{
    if (streq(host, "0.0.0.0") || streq(host, "::"))
        host = "127.0.0.1";
    bool v6 = strchr(host, ':');
    return xasprintf("http://%s%s%s:%u%s", v6 ? "[" : "", host, v6 ? "]" : "", port, path);
}

static void enable(int fd, int level, int option)
{
    setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

static int open_socket(const struct net_address *address)
{
    sa_family_t family = address->storage.ss_family;
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    /* Accepted sockets inherit this. Writes are whole messages, so delay gains nothing. */
    if (fd >= 0 && (family == AF_INET || family == AF_INET6))
        enable(fd, IPPROTO_TCP, TCP_NODELAY);
    return fd < 0 ? -errno : fd;
}

int net_listen(const struct net_address *address)
{
    AUTO_CLOSE int fd = open_socket(address);
    if (fd < 0)
        return fd;

    enable(fd, SOL_SOCKET, SO_REUSEADDR);
    /* A Unix socket's file takes the socket's mode, so it is never open to others. */
    if (address->storage.ss_family == AF_UNIX && fchmod(fd, 0600) < 0)
        return -errno;
    if (bind(fd, (const struct sockaddr *)&address->storage, address->len) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static int await_connection(int fd)
{
    int failure = 0;
    int r = fiber_wait_writable(fd);

    if (r == 0 && getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(int)}) < 0)
        return -errno;
    return r < 0 ? r : -failure;
}

int net_connect(const struct net_address *address)
{
    AUTO_CLOSE int fd = open_socket(address);
    int r = MIN(fd, 0);

    while (r == 0 && connect(fd, (const struct sockaddr *)&address->storage, address->len) < 0) {
        if (errno == EINPROGRESS) {
            r = await_connection(fd);
            break;
        }
        r = errno == EAGAIN ? fiber_sleep(RETRY_MS) : -errno;
    }
    return r < 0 ? r : TAKE_FD(fd);
}

int net_listen_unix(const char *path, struct error *err)
{
    struct net_address address;
    struct stat st;

    int r = net_unix_address(path, &address, err);
    if (r < 0)
        return r;
    if (lstat(path, &st) == 0 && S_ISSOCK(st.st_mode)) {
        AUTO_CLOSE int probe = net_connect(&address);
        if (probe == -ECONNREFUSED)
            unlink(path);
    }
    r = net_listen(&address);
    return r < 0 ? error_sys(err, r, "cannot listen on %s", path) : r;
}

int net_connect_unix(const char *path, struct error *err)
{
    struct net_address address;

    int r = net_unix_address(path, &address, err);
    if (r < 0)
        return r;
    r = net_connect(&address);
    return r < 0 ? error_sys(err, r, "cannot connect to %s", path) : r;
}

uint16_t net_local_port(int fd)
{
    struct sockaddr_in6 address = {0}; /* the port lies at the same offset for IPv4 */

    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof(address)});
    return ntohs(address.sin6_port);
}

struct accepted {
    int fd;
    void (*serve)(struct stream *stream, void *context);
    void *context;
};

static void serve_accepted(void *argument)
{
    AUTO_FREE struct accepted *accepted = argument;
    AUTO_STREAM struct stream *stream = stream_from_socket(accepted->fd);

    accepted->serve(stream, accepted->context);
}

int net_serve(int listener, size_t limit, void (*serve)(struct stream *stream, void *context),
              void *context)
{
    AUTO_GROUP struct fiber_group connections = {0};
    int r = 0;

    fcntl(listener, F_SETFL, O_NONBLOCK);
    while (r == 0 && (r = fiber_group_wait(&connections, limit - 1)) == 0) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd < 0) {
            r = errno == EAGAIN ? fiber_wait_readable(listener) : fiber_sleep(RETRY_MS);
            continue;
        }
        struct accepted *accepted = NEW(struct accepted);
        *accepted = (struct accepted){fd, serve, context};
        fiber_start(&connections, serve_accepted, accepted);
        r = fiber_share();
    }
    return r;
}
