#include "lib/linux/routes.h"

#include "lib/base/error.h"
#include "lib/linux/netlink.h"

#include <linux/rtnetlink.h>

/* The kernel puts no more than this in one answer. */
#define ANSWER_BYTES (32 * KIB)

static const struct rtattr *find(const void *attributes, size_t len, unsigned type)
{
    ssize_t left = (ssize_t)len;

    for (const struct rtattr *each = attributes; RTA_OK(each, left); each = RTA_NEXT(each, left))
        if ((each->rta_type & NLA_TYPE_MASK) == type)
            return each;
    return NULL;
}

static uint32_t word_of(const void *attributes, size_t len, unsigned type)
{
    const struct rtattr *found = find(attributes, len, type);

    return found && RTA_PAYLOAD(found) == sizeof(uint32_t) ? *(uint32_t *)RTA_DATA(found) : 0;
}

static struct route read_route(const struct nlmsghdr *message)
{
    const struct rtmsg *head = NLMSG_DATA(message);
    const struct rtattr *all = RTM_RTA(head);
    size_t len = RTM_PAYLOAD(message);
    const struct rtattr *metrics = find(all, len, RTA_METRICS);
    const struct rtattr *hops = find(all, len, RTA_MULTIPATH);
    struct route route = {
        .destination = {word_of(all, len, RTA_DST)},
        .gateway = {word_of(all, len, RTA_GATEWAY)},
        .bits = head->rtm_dst_len,
        .link = word_of(all, len, RTA_OIF),
        .mtu = metrics ? word_of(RTA_DATA(metrics), RTA_PAYLOAD(metrics), RTAX_MTU) : 0,
        .is_unicast = head->rtm_type == RTN_UNICAST,
    };

    const struct rtnexthop *hop = hops ? RTA_DATA(hops) : NULL;
    if (hop && RTA_PAYLOAD(hops) >= sizeof(*hop) && RTNH_OK(hop, (int)RTA_PAYLOAD(hops))) {
        route.link = (uint32_t)hop->rtnh_ifindex;
        route.gateway.s_addr = word_of(hop + 1, hop->rtnh_len - sizeof(*hop), RTA_GATEWAY);
    }
    return route;
}

int routes_read(struct slice answer, route_visitor *visit, void *context)
{
    ssize_t left = (ssize_t)answer.len;

    for (const struct nlmsghdr *each = (const void *)answer.data; NLMSG_OK(each, left);
         each = NLMSG_NEXT(each, left)) {
        if (each->nlmsg_type != RTM_NEWROUTE || each->nlmsg_len < NLMSG_SPACE(sizeof(struct rtmsg)))
            return each->nlmsg_type == NLMSG_DONE ? 0 : -EIO;
        struct route route = read_route(each);
        visit(&route, context);
    }
    return 1;
}

int routes_list(route_visitor *visit, void *context)
{
    const struct rtmsg wanted = {.rtm_family = AF_INET};
    AUTO_FREE char *answer = xmalloc(ANSWER_BYTES);

    netlink_begin(RTM_GETROUTE, NLM_F_DUMP, BYTES_OF(wanted));
    AUTO_CLOSE int fd = netlink_ask(NETLINK_ROUTE);
    int r = fd < 0 ? fd : 1;
    while (r > 0) {
        ssize_t len = recv(fd, answer, ANSWER_BYTES, 0);

        r = len > 0 ? routes_read(SLICE(answer, (size_t)len), visit, context) : -EIO;
    }
    return r;
}
