#include "init/outer/divert.h"

#include "init/outer/dns.h"
#include "init/outer/nft.h"
#include "lib/base/fs.h"
#include "lib/linux/resolver.h"
#include "lib/protocol/control.h"
#include "lib/protocol/fence.h"
#include "lib/protocol/name_filter.h"
#include "lib/protocol/outer.h"

#include <fcntl.h>
#include <sys/un.h>

#define FILTER_TRIES 6000
#define FILTER_PAUSE_US 5000

static void divert(uint8_t protocol, const struct ip_range *range, uint16_t first, uint16_t last,
                   uint16_t to)
{
    if (range->family != AF_INET)
        return;
    nft_rule("divert");
    nft_if_protocol(protocol);
    nft_if_ports(first, last);
    nft_if_destination(range);
    nft_then_redirect(to);
}

void divert_connections(const struct ip_range *range, uint16_t first_port, uint16_t last_port)
{
    divert(IPPROTO_TCP, range, first_port, last_port, FILTER_PORT);
}

void divert_queries(const char *resolver_file)
{
    struct ip_range servers[RESOLVER_SERVERS_MAX + 1];

    ip_range_parse(slice_of(FENCE_GATEWAY), &servers[0]);
    for (size_t i = resolver_read(resolver_file, servers + 1) + 1; i-- > 0;) {
        divert(IPPROTO_UDP, &servers[i], RESOLVER_PORT, RESOLVER_PORT, FILTER_DNS_PORT);
        divert(IPPROTO_TCP, &servers[i], RESOLVER_PORT, RESOLVER_PORT, FILTER_DNS_PORT);
    }
}

static void start_filter(void)
{
    if (fork() != 0)
        return;
    int null = open("/dev/null", O_RDWR);
    int program = open(OUTER_BUNDLE "/" FILTER_PROGRAM, O_PATH | O_CLOEXEC);
    if (dup2(null, 0) == 0 && dup2(null, 1) == 1 && dup2(null, 2) == 2 && setsid() > 0 &&
        close_range(3, ~0U, CLOSE_RANGE_CLOEXEC) == 0 && dns_confine(DIVERT_ROOT, FILTER_USER))
        fexecve(program, (char *[]){FILTER_PROGRAM, FILTER_OUTSIDE, NULL}, (char *[]){NULL});
    _exit(EXIT_FAILURE);
}

/* A hardened workstation could have taken the socket's name. */
static bool reach_filter(int fd, int tries)
{
    const struct sockaddr_un address = {AF_UNIX, FILTER_SOCKET};
    struct ucred peer;

    for (; connect(fd, &address, sizeof(address)) < 0; usleep(FILTER_PAUSE_US))
        if (--tries == 0)
            return false;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) == 0 &&
           peer.uid == FILTER_USER;
}

int divert_tell_filter(char *const rules[], bool starts, struct error *err)
{
    const struct control_message message = control_message(CONTROL_DONE, NULL, NULL);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    AUTO_BUF struct buf words = {0}, answer = BUF_LIMITED(MIB);
    bool is_needed = fence_rules_have(rules, FENCE_FILTER), is_reached = reach_filter(fd, 1);

    if (!is_reached && !is_needed && !fence_rules_have(rules, FENCE_REPORT))
        return 0;
    if (!is_reached && is_needed && starts)
        start_filter();
    if (!is_reached && (!is_needed || !reach_filter(fd, FILTER_TRIES)))
        return error_set(err, ESRCH, "its name filter is not running");

    AUTO_CLOSE int log =
        fence_rules_have(rules, FENCE_ALLOWLIST) ? nft_open_log(FILTER_LOG_GROUP) : -1;
    for (; *rules && !streq(*rules, "--"); rules++)
        buf_add_string(&words, slice_of(*rules));
    buf_putc(&words, '\0');
    if (control_send(fd, &message, log) < 0 || fd_write_all(fd, buf_slice(&words)) < 0 ||
        shutdown(fd, SHUT_WR) < 0 || fd_read_all(fd, &answer) < 0 ||
        !slice_ends_with(buf_slice(&answer), FILTER_DONE))
        return error_set(err, EPROTO, "its name filter did not take the rules");
    fd_write_all(STDOUT_FILENO, SLICE(answer.data, answer.len - strlen(FILTER_DONE)));
    return 0;
}
