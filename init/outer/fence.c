#include "init/outer/fence.h"

#include "init/outer/nft.h"
#include "lib/linux/resolver.h"
#include "lib/protocol/fence.h"

#include <ifaddrs.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <netinet/icmp6.h>

#define IPV4_WITHOUT_OPTIONS 0x45
#define ANSWERS (NF_CT_STATE_BIT(IP_CT_ESTABLISHED) | NF_CT_STATE_BIT(IP_CT_RELATED))

static const uint8_t with_ports[] = {IPPROTO_TCP, IPPROTO_UDP};

static struct ip_range known(const char *text)
{
    struct ip_range range = {0};

    ip_range_parse(slice_of(text), &range);
    return range;
}

void fence_accept_link(const char *chain, unsigned key, unsigned relation, unsigned link)
{
    nft_rule(chain);
    nft_if_link(key, relation, link);
    nft_then(NF_ACCEPT, NULL);
}

/* IPv6's counterpart of ARP. */
void fence_accept_discovery(const char *chain)
{
    for (uint8_t type = ND_NEIGHBOR_SOLICIT; type <= ND_NEIGHBOR_ADVERT; type++) {
        nft_rule(chain);
        nft_if_protocol(IPPROTO_ICMPV6);
        nft_if_byte(NFT_PAYLOAD_TRANSPORT_HEADER, 0, type);
        nft_then(NF_ACCEPT, NULL);
    }
}

void fence_accept_answers(const char *chain)
{
    nft_rule(chain);
    nft_if_state(ANSWERS);
    nft_then(NF_ACCEPT, NULL);
}

static void accept_dns(const char *chain, const struct ip_range *server)
{
    for (size_t i = 0; i < ARRAY_SIZE(with_ports); i++) {
        nft_rule(chain);
        nft_if_protocol(with_ports[i]);
        nft_if_ports(RESOLVER_PORT, RESOLVER_PORT);
        nft_if_destination(server);
        nft_then(NF_ACCEPT, NULL);
    }
}

/*
 * The chain "out" judges every packet, and not only the first of a connection, so a change holds
 * for open ones too. What it does not judge falls to its caller's policy, which is to drop it.
 */
void fence_begin(const char *resolver_file, bool logs)
{
    struct ip_range servers[RESOLVER_SERVERS_MAX];

    nft_begin();
    nft_empty_table();
    nft_chain("refuse");
    if (logs) {
        nft_rule("refuse");
        nft_then_log(FENCE_LOG_GROUP);
    }
    nft_rule("refuse");
    nft_if_protocol(IPPROTO_TCP);
    nft_then_reject(NFT_REJECT_TCP_RST);
    nft_rule("refuse");
    nft_then_reject(NFT_REJECT_ICMPX_UNREACH);

    nft_chain("ports");
    nft_chain("ranges");
    nft_chain("out");
    for (size_t i = resolver_file ? resolver_read(resolver_file, servers) : 0; i > 0; i--)
        accept_dns("out", &servers[i - 1]);
    for (size_t i = 0; i < ARRAY_SIZE(with_ports); i++) {
        nft_rule("out");
        nft_if_protocol(with_ports[i]);
        nft_then(NFT_JUMP, "ports");
    }
    nft_rule("out");
    nft_then(NFT_JUMP, "ranges");
}

static void add_range(const struct ip_range *range, bool opens)
{
    nft_rule("ranges");
    nft_if_destination(range);
    nft_then(opens ? NF_ACCEPT : NFT_GOTO, opens ? NULL : "refuse");
}

static bool close_neighbours(void)
{
    struct ip_range subnet;
    struct ifaddrs *all;

    if (getifaddrs(&all) < 0)
        return false;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        if (ip_range_of(each->ifa_addr, each->ifa_netmask, &subnet))
            add_range(&subnet, false);
    freeifaddrs(all);
    return true;
}

static bool add_rule(struct slice list)
{
    struct slice kind = SLICE_NONE, entry, low;
    int64_t first = 0, last = 0;
    struct ip_range range;

    if (slice_is(list, FENCE_NEIGHBOURS))
        return close_neighbours();
    slice_split(&list, '=', &kind);
    bool opens = slice_is(kind, FENCE_OPEN), has_ports = !opens && !slice_is(kind, FENCE_CLOSE);
    if (has_ports && (!slice_split(&kind, '-', &low) || slice_to_int(low, 1, UINT16_MAX, &first) ||
                      slice_to_int(kind, first, UINT16_MAX, &last)))
        return false;

    while (slice_split(&list, ',', &entry)) {
        if (!entry.len)
            continue;
        if (!ip_range_parse(entry, &range))
            return false;
        if (!has_ports) {
            add_range(&range, opens);
            continue;
        }
        nft_rule("ports");
        nft_if_ports((uint16_t)first, (uint16_t)last);
        nft_if_destination(&range);
        nft_then(NF_ACCEPT, NULL);
    }
    return true;
}

int fence_commit(char *const rules[], struct error *err)
{
    for (; *rules && !streq(*rules, "--"); rules++)
        if (!add_rule(slice_of(*rules)))
            return error_set(err, EINVAL, "the fence cannot use the rule %s", *rules);
    nft_rule("ranges");
    nft_then(NFT_GOTO, "refuse");
    return nft_commit(err);
}

int fence_set(char *const rules[], struct error *err)
{
    nft_begin();
    nft_empty_chain("ports");
    nft_empty_chain("ranges");
    return fence_commit(rules, err);
}

/* A refusal goes to a packet's source, and an IPv4 option could name another destination. */
static void check_sources(unsigned link)
{
    const struct ip_range sources[] = {known(FENCE_INSIDE), known(FENCE_INSIDE6),
                                       known("fe80::/10")};

    nft_hook("sources", "filter", NF_INET_PRE_ROUTING, NF_DROP);
    fence_accept_link("sources", NFT_META_IIF, NFT_CMP_NEQ, link);
    for (size_t i = 0; i < ARRAY_SIZE(sources); i++) {
        nft_rule("sources");
        nft_if_source(&sources[i]);
        if (sources[i].family == AF_INET)
            nft_if_byte(NFT_PAYLOAD_NETWORK_HEADER, 0, IPV4_WITHOUT_OPTIONS);
        nft_then(NF_ACCEPT, NULL);
    }
}

int fence_build(unsigned link, const char *resolver_file, struct error *err)
{
    const struct ip_range gateway = known(FENCE_GATEWAY);

    fence_begin(resolver_file, false);
    check_sources(link);

    nft_hook("input", "filter", NF_INET_LOCAL_IN, NF_DROP);
    fence_accept_link("input", NFT_META_IIF, NFT_CMP_NEQ, link);
    fence_accept_discovery("input");
    accept_dns("input", &gateway);
    nft_rule("input");
    nft_then(NFT_GOTO, "refuse");

    /* A packet that belongs to no connection would leave untranslated. */
    nft_hook("forward", "filter", NF_INET_FORWARD, NF_DROP);
    nft_rule("forward");
    nft_if_link(NFT_META_IIF, NFT_CMP_EQ, link);
    nft_if_state(ANSWERS | NF_CT_STATE_BIT(IP_CT_NEW));
    nft_then(NFT_GOTO, "out");
    fence_accept_answers("forward");

    nft_hook("translate", "nat", NF_INET_POST_ROUTING, NF_ACCEPT);
    nft_rule("translate");
    nft_if_link(NFT_META_IIF, NFT_CMP_EQ, link);
    nft_then_masquerade();
    return nft_commit(err);
}
