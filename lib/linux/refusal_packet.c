#include "lib/linux/refusal_packet.h"

#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/netlink.h>
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

#define ICMP_HEADER_BYTES 8

struct packet {
    struct ip_range source, destination;
    uint8_t protocol;
    struct slice payload;
};

/* Whatever `bytes` lacks reads as zero. */
#define READ(type, bytes)                                                                          \
    ({                                                                                             \
        type value_ = {0};                                                                         \
        memcpy(&value_, (bytes).data, MIN((bytes).len, sizeof(type)));                             \
        value_;                                                                                    \
    })

static bool parse(struct slice bytes, struct packet *packet)
{
    struct iphdr v4 = READ(struct iphdr, bytes);
    struct ip6_hdr v6 = READ(struct ip6_hdr, bytes);

    if (v4.version == 4 && bytes.len >= sizeof(v4))
        *packet = (struct packet){ip_range_of_bytes(AF_INET, &v4.saddr),
                                  ip_range_of_bytes(AF_INET, &v4.daddr), v4.protocol,
                                  slice_skip(bytes, (size_t)v4.ihl * 4)};
    else if (v4.version == 6 && bytes.len >= sizeof(v6))
        *packet = (struct packet){ip_range_of_bytes(AF_INET6, &v6.ip6_src),
                                  ip_range_of_bytes(AF_INET6, &v6.ip6_dst), v6.ip6_nxt,
                                  slice_skip(bytes, sizeof(v6))};
    else
        return false;
    return true;
}

/* UDP has its ports where TCP has. */
static struct refusal destination_of(const struct packet *packet)
{
    bool has_port = packet->protocol == IPPROTO_TCP || packet->protocol == IPPROTO_UDP;
    uint16_t port = READ(struct tcphdr, packet->payload).dest;

    return (struct refusal){packet->destination, has_port ? ntohs(port) : 0,
                            packet->protocol == IPPROTO_TCP};
}

static bool is_prohibition(const struct packet *packet)
{
    struct icmphdr icmp = READ(struct icmphdr, packet->payload);

    if (packet->protocol == IPPROTO_ICMP)
        return icmp.type == ICMP_DEST_UNREACH && icmp.code == ICMP_PKT_FILTERED;
    return packet->protocol == IPPROTO_ICMPV6 && icmp.type == ICMP6_DST_UNREACH &&
           icmp.code == ICMP6_DST_UNREACH_ADMIN;
}

bool refusal_from_answer(struct slice bytes, struct refusal *refusal)
{
    struct packet answer, quoted;

    if (!parse(bytes, &answer))
        return false;
    struct tcphdr tcp = READ(struct tcphdr, answer.payload);
    if (answer.protocol == IPPROTO_TCP && tcp.rst)
        *refusal = (struct refusal){answer.source, ntohs(tcp.source), true};
    else if (is_prohibition(&answer) &&
             parse(slice_skip(answer.payload, ICMP_HEADER_BYTES), &quoted))
        *refusal = destination_of(&quoted);
    else
        return false;
    return true;
}

static struct slice logged_packet(struct slice message)
{
    struct slice rest = slice_skip(message, sizeof(struct nlmsghdr) + sizeof(struct nfgenmsg));

    for (struct nlattr field; (field = READ(struct nlattr, rest)).nla_len >= sizeof(field);
         rest = slice_skip(rest, (field.nla_len + 3U) & ~3U))
        if (field.nla_type == NFULA_PAYLOAD)
            return slice_between(rest, sizeof(field), field.nla_len);
    return slice_of("");
}

/* The kernel's last words on a connection of the engine's name server are nobody's attempt. */
bool refusal_from_log(struct slice message, struct refusal *refusal)
{
    struct packet packet;

    if (!parse(logged_packet(message), &packet))
        return false;
    struct tcphdr tcp = READ(struct tcphdr, packet.payload);
    if (packet.protocol == IPPROTO_TCP && !tcp.syn && !tcp.psh)
        return false;
    *refusal = destination_of(&packet);
    return true;
}
