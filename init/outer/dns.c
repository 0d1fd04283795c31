#include "init/outer/dns.h"

#include "init/helpers/dns_relay.h"
#include "init/outer/fence.h"
#include "init/outer/ids.h"
#include "lib/base/log.h"
#include "lib/linux/resolver.h"
#include "lib/protocol/fence.h"

#include <arpa/inet.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define NOBODY (IDS_FIRST - 1)
#define EMPTY_FOLDER "/empty"

/* The sockets stay open here and are never read, so queries wait while a relay is replaced. */
static struct {
    pid_t pid;
    int datagrams, streams;
    struct sockaddr_in server;
} relay;

bool dns_confine(const char *root, uid_t user)
{
    sigset_t none;

    sigemptyset(&none);
    mkdir(root, 0555);
    return chroot(root) == 0 && chdir("/") == 0 && setgroups(0, NULL) == 0 && setgid(user) == 0 &&
           setuid(user) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

static int fork_relay(struct error *err)
{
    relay.pid = fork();
    if (relay.pid != 0)
        return relay.pid < 0 ? error_errno(err, "cannot relay DNS") : 0;
    if (dup2(relay.datagrams, 0) == 0 && dup2(relay.streams, 1) == 1 &&
        dns_confine(EMPTY_FOLDER, NOBODY) && close_range(2, ~0U, 0) == 0)
        dns_relay_run(0, 1, &relay.server);
    log_line("cannot relay DNS: %s", strerror(errno));
    _exit(EXIT_FAILURE);
}

int dns_start_relay(const char *resolver_file, struct error *err)
{
    struct sockaddr_in gateway = {.sin_family = AF_INET, .sin_port = htons(RESOLVER_PORT)};
    struct ip_range servers[RESOLVER_SERVERS_MAX];

    relay.server = gateway;
    for (size_t i = resolver_read(resolver_file, servers); i > 0; i--)
        if (ip_range_is_in(&servers[i - 1], "127.0.0.0/8"))
            memcpy(&relay.server.sin_addr, servers[i - 1].first, sizeof(relay.server.sin_addr));
    if (!relay.server.sin_addr.s_addr || fence_has_allowlist())
        return 0;

    relay.datagrams = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    relay.streams = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    gateway.sin_addr.s_addr = inet_addr(FENCE_GATEWAY);
    if (bind(relay.datagrams, &gateway, sizeof(gateway)) < 0 ||
        bind(relay.streams, &gateway, sizeof(gateway)) < 0 || listen(relay.streams, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen for DNS");
    return fork_relay(err);
}

void dns_note_end(pid_t ended, int status)
{
    struct error err;

    if (ended == relay.pid && WIFSIGNALED(status) && fork_relay(&err) < 0)
        log_line("%s", err.message);
}
