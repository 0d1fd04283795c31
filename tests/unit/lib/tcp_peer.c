#include "lib/linux/tcp_peer.h"
#include "lib/io/net.h"
#include "tests/unit/check.h"

#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/ioctl.h>

struct ends {
    int listener, client, server;
};

static void ends_close(struct ends *ends)
{
    fd_close(&ends->listener);
    fd_close(&ends->client);
    fd_close(&ends->server);
}

/* The client is bound to `link`, unless that is "". */
static struct ends connect_ends(const char *listening, const char *dialed, const char *link)
{
    struct net_address address;
    struct ends ends;

    assert_int_equal(net_ip_address(listening, 0, &address, IGNORE_ERROR), 0);
    ends.listener = net_listen(&address);
    assert_int_equal(net_ip_address(dialed, net_local_port(ends.listener), &address, IGNORE_ERROR),
                     0);
    ends.client = socket(address.storage.ss_family, SOCK_STREAM, 0);
    assert_int_equal(
        setsockopt(ends.client, SOL_SOCKET, SO_BINDTODEVICE, link, (socklen_t)strlen(link)), 0);
    assert_int_equal(connect(ends.client, (struct sockaddr *)&address.storage, address.len), 0);
    assert_int_equal(poll(&(struct pollfd){ends.listener, POLLIN, 0}, 1, -1), 1);
    ends.server = accept(ends.listener, NULL, NULL);
    return ends;
}

TEST(a_peer_is_found_however_it_has_connected)
{
    static const char *const ways[][3] = {{"127.0.0.1", "127.0.0.1", ""},
                                          {"127.0.0.2", "127.0.0.2", "lo"},
                                          {"127.0.0.1", "::ffff:127.0.0.1", ""},
                                          {"::ffff:127.0.0.1", "127.0.0.1", ""}};

    for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
        CLEANUP(ends_close) struct ends ends = connect_ends(ways[i][0], ways[i][1], ways[i][2]);
        uid_t user = getuid() + 1;

        assert_int_equal(tcp_peer_user(ends.server, &user), 1);
        assert_int_equal(user, getuid());
    }
}

TEST(a_peer_that_has_closed_does_not_pass_for_root)
{
    CLEANUP(ends_close) struct ends ends = connect_ends("127.0.0.1", "127.0.0.1", "");

    fd_close(&ends.client);
    assert_int_equal(tcp_peer_user(ends.server, &(uid_t){0}), -ENOTCONN);
}

static void take_own_network(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};

    assert_int_equal(unshare(CLONE_NEWNET | (geteuid() ? CLONE_NEWUSER : 0)), 0);
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM, 0);
    assert_int_equal(ioctl(fd, SIOCSIFFLAGS, &loopback), 0);
}

/* In repair mode a socket closes without a word, which leaves a peer as if on another machine. */
TEST(a_peer_with_no_socket_here_has_no_user)
{
    take_own_network();
    CLEANUP(ends_close) struct ends ends = connect_ends("127.0.0.1", "127.0.0.1", "");

    assert_int_equal(setsockopt(ends.client, IPPROTO_TCP, TCP_REPAIR, &(int){1}, sizeof(int)), 0);
    fd_close(&ends.client);
    assert_int_equal(tcp_peer_user(ends.server, &(uid_t){0}), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_peer_is_found_however_it_has_connected),
        cmocka_unit_test(a_peer_that_has_closed_does_not_pass_for_root),
        cmocka_unit_test(a_peer_with_no_socket_here_has_no_user),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
