#include "lib/linux/interface.h"

#include "lib/linux/ip_range.h"
#include "lib/linux/netlink.h"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>

unsigned interface_mtu(const char *name)
{
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq request = {0};

    slice_copy(slice_of(name), request.ifr_name, sizeof(request.ifr_name));
    return ioctl(fd, SIOCGIFMTU, &request) == 0 ? (unsigned)request.ifr_mtu : 0;
}

void interface_add_up(unsigned index)
{
    struct ifinfomsg up = {.ifi_index = (int)index, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};

    netlink_begin(RTM_SETLINK, 0, BYTES_OF(up));
}

bool interface_add_address(unsigned index, const char *address)
{
    struct ip_range own, subnet;

    if (!ip_range_parse(slice_of(address), &subnet) ||
        !ip_range_parse(SLICE(address, strcspn(address, "/")), &own))
        return false;

    struct ifaddrmsg header = {own.family, subnet.bits, IFA_F_NODAD, RT_SCOPE_UNIVERSE, index};
    netlink_begin(RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, BYTES_OF(header));
    netlink_put(IFA_LOCAL, SLICE(own.first, own.len));
    return true;
}

bool interface_add_default_route(const char *gateway)
{
    struct rtmsg header = {
        .rtm_table = RT_TABLE_MAIN, .rtm_protocol = RTPROT_STATIC, .rtm_type = RTN_UNICAST};
    struct ip_range via;

    if (strchr(gateway, '/') || !ip_range_parse(slice_of(gateway), &via))
        return false;
    header.rtm_family = via.family;
    netlink_begin(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, BYTES_OF(header));
    netlink_put(RTA_GATEWAY, SLICE(via.first, via.len));
    return true;
}
