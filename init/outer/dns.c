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

#define NOBODY (IDS_FIRST - 1)
#define EMPTY_FOLDER "/empty"

bool dns_confine(const char *root, uid_t user)
{
    sigset_t none;

    sigemptyset(&none);
    mkdir(root, 0555);
    return chroot(root) == 0 && chdir("/") == 0 && setgroups(0, NULL) == 0 && setgid(user) == 0 &&
           setuid(user) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

int dns_start_relay(const char *resolver_file, struct error *err)
{
    struct sockaddr_in server = {.sin_family = AF_INET, .sin_port = htons(RESOLVER_PORT)};
    struct sockaddr_in gateway = server;
    struct ip_range servers[RESOLVER_SERVERS_MAX];

    for (size_t i = resolver_read(resolver_file, servers); i > 0; i--)
        if (ip_range_is_in(&servers[i - 1], "127.0.0.0/8"))
            memcpy(&server.sin_addr, servers[i - 1].first, sizeof(server.sin_addr));
    if (!server.sin_addr.s_addr || fence_has_allowlist())
        return 0;

    AUTO_CLOSE int datagrams = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    AUTO_CLOSE int streams = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    gateway.sin_addr.s_addr = inet_addr(FENCE_GATEWAY);
    if (bind(datagrams, &gateway, sizeof(gateway)) < 0 ||
        bind(streams, &gateway, sizeof(gateway)) < 0 || listen(streams, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen for DNS");

    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? error_errno(err, "cannot relay DNS") : 0;
    if (dup2(datagrams, 0) == 0 && dup2(streams, 1) == 1 && dns_confine(EMPTY_FOLDER, NOBODY) &&
        close_range(2, ~0U, 0) == 0)
        dns_relay_run(0, 1, &server);
    log_line("cannot relay DNS: %s", strerror(errno));
    _exit(EXIT_FAILURE);
}
