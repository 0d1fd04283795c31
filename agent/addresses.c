#include "agent/addresses.h"

#include "lib/linux/ip_range.h"

#include <ifaddrs.h>
#include <netdb.h>

DEFINE_AUTO(struct ifaddrs *, freeifaddrs)
DEFINE_AUTO(struct addrinfo *, freeaddrinfo)

static void add_line(struct buf *lines, const struct sockaddr *address)
{
    char text[IP_RANGE_TEXT_SIZE];
    struct ip_range range;

    if (ip_range_of(address, NULL, &range))
        buf_printf(lines, "%s\n", ip_range_format(&range, text));
}

static int run(const struct cli *cli, struct error *err)
{
    AUTO(freeifaddrs) struct ifaddrs *own = NULL;
    AUTO(freeaddrinfo) struct addrinfo *named = NULL;
    AUTO_BUF struct buf lines = {0};

    if (getifaddrs(&own) < 0)
        return error_errno(err, "cannot list this machine's addresses");
    int r =
        cli->operands[0] ? getaddrinfo(cli->operands[0], NULL, &(struct addrinfo){0}, &named) : 0;
    if (r != 0)
        return error_set(err, ENOENT, "cannot look up %s: %s", cli->operands[0], gai_strerror(r));
    for (const struct ifaddrs *each = own; each; each = each->ifa_next)
        add_line(&lines, each->ifa_addr);
    for (const struct addrinfo *each = named; each; each = each->ai_next)
        add_line(&lines, each->ai_addr);
    return cli_print(buf_slice(&lines), err);
}

const struct cli_verb addresses_verb = {
    .name = "addresses",
    .operands = "[NAME]",
    .summary = "Print this machine's IP addresses, and those of a name.",
    .example = "berth-agent addresses",
    .hidden = true,
    .run = run,
};
