#include "init/outer/fence.h"

#include "init/outer/divert.h"
#include "init/outer/environment.h"
#include "init/outer/nft.h"
#include "lib/base/fs.h"
#include "lib/linux/resolver.h"
#include "lib/protocol/fence.h"
#include "lib/protocol/name_filter.h"

#include <ifaddrs.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <netinet/icmp6.h>

#define IPV4_WITHOUT_OPTIONS 0x45
#define ANSWERS (NF_CT_STATE_BIT(IP_CT_ESTABLISHED) | NF_CT_STATE_BIT(IP_CT_RELATED))

static const uint8_t with_ports[] = {IPPROTO_TCP, IPPROTO_UDP};

static bool is_for_filter; /* the rules that are being added hold for its connections alone */

const struct ip_range *fence_range(const char *text, struct ip_range *range)
{
    ip_range_parse(slice_of(text), range);
    return range;
}

bool fence_has_allowlist(void)
{
    return slice_is(environment_find(FENCE_NETWORK_VARIABLE), FENCE_ALLOWLIST);
}

static void begin_rule(const char *chain)
{
    nft_rule(chain);
    if (is_for_filter)
        nft_if_user(NFT_CMP_EQ, FILTER_USER);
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
        begin_rule(chain);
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
void fence_begin(const char *resolver_file, bool logs, bool has_allowlist)
{
    struct ip_range servers[RESOLVER_SERVERS_MAX];

    nft_begin();
    nft_empty_table();
    nft_chain("refuse");
    nft_rule("refuse");
    if (logs)
        nft_then_log(FENCE_LOG_GROUP);
    if (has_allowlist)
        nft_then_log(FILTER_LOG_GROUP);
    nft_if_protocol(IPPROTO_TCP);
    nft_then_reject(NFT_REJECT_TCP_RST);
    nft_rule("refuse");
    nft_then_reject(NFT_REJECT_ICMPX_UNREACH);

    nft_chain("ports");
    nft_chain("ranges");
    nft_chain("out");
    is_for_filter = has_allowlist;
    for (size_t i = resolver_file ? resolver_read(resolver_file, servers) : 0; i > 0; i--)
        accept_dns("out", &servers[i - 1]);
    is_for_filter = false;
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
    begin_rule("ranges");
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

static bool add_rule(const char *word)
{
    struct fence_rule rule;
    struct ip_range range;
    struct slice entry;

    if (!fence_rule_parse(slice_of(word), &rule))
        return false;
    is_for_filter |= rule.kind == RULE_ALLOWLIST;
    if (rule.kind >= RULE_NEIGHBOURS)
        return rule.kind != RULE_NEIGHBOURS || close_neighbours();

    while (slice_split(&rule.value, ',', &entry)) {
        if (!entry.len)
            continue;
        if (!ip_range_parse(entry, &range))
            return false;
        if (rule.kind == RULE_DIVERT) {
            divert_connections(&range, rule.first_port, rule.last_port);
        } else if (rule.kind == RULE_PORTS) {
            begin_rule("ports");
            nft_if_ports(rule.first_port, rule.last_port);
            nft_if_destination(&range);
            nft_then(NF_ACCEPT, NULL);
        } else {
            add_range(&range, rule.kind == RULE_OPEN);
        }
    }
    return true;
}

int fence_commit(char *const rules[], struct error *err)
{
    for (char *const *word = rules; *word && !streq(*word, "--"); word++)
        if (!add_rule(*word))
            return error_set(err, EINVAL, "the fence cannot use the rule %s", *word);
    nft_rule("ranges");
    nft_then(NFT_GOTO, "refuse");
    return nft_commit(err);
}

int fence_set(char *const rules[], struct error *err)
{
    if (fence_rules_have(rules, FENCE_REPORT))
        return divert_tell_filter(rules, false, err);

    /* Nothing is diverted to a filter before it has its rules, or once it may have ended. */
    bool has_filter = fence_rules_have(rules, FENCE_FILTER);
    int r = has_filter ? divert_tell_filter(rules, true, err) : 0;
    nft_begin();
    nft_empty_chain("ports");
    nft_empty_chain("ranges");
    nft_empty_chain("divert");
    if (has_filter)
        divert_queries(DIVERT_ROOT RESOLVER_FILE);
    return fence_commit(rules, err) ?: has_filter ? r : divert_tell_filter(rules, false, err);
}

/* A refusal goes to a packet's source, and an IPv4 option could name another destination. */
static void check_sources(unsigned link)
{
    const struct ip_range sources[] = {*FENCE_RANGE(FENCE_INSIDE), *FENCE_RANGE(FENCE_INSIDE6),
                                       *FENCE_RANGE("fe80::/10")};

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

/* The filter's ports, and its own connections. Without a filter, nothing comes of either. */
static void admit_filter(unsigned link)
{
    nft_hook("divert", "nat", NF_INET_PRE_ROUTING, NF_ACCEPT);
    fence_accept_answers("input");
    nft_rule("input");
    nft_if_ports(FILTER_DNS_PORT, FILTER_PORT);
    nft_if_destination(FENCE_RANGE(FENCE_GATEWAY));
    nft_then(NF_ACCEPT, NULL);

    nft_hook("output", "filter", NF_INET_LOCAL_OUT, NF_ACCEPT);
    fence_accept_link("output", NFT_META_OIF, NFT_CMP_EQ, link);
    fence_accept_link("output", NFT_META_OIF, NFT_CMP_EQ, FENCE_LOOPBACK);
    nft_rule("output");
    nft_if_user(NFT_CMP_EQ, FILTER_USER);
    nft_then(NFT_GOTO, "out");
}

static int copy_resolver_file(const char *path, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(MIB);

    int r = fs_read(path, &text, err) ?: fs_mkdirs(DIVERT_ROOT "/etc", 0755, err);
    return r ?: fs_replace(DIVERT_ROOT RESOLVER_FILE, buf_slice(&text), 0644, err);
}

int fence_build(unsigned link, const char *resolver_file, struct error *err)
{
    fence_begin(resolver_file, false, fence_has_allowlist());
    check_sources(link);

    nft_hook("input", "filter", NF_INET_LOCAL_IN, NF_DROP);
    fence_accept_link("input", NFT_META_IIF, NFT_CMP_NEQ, link);
    fence_accept_discovery("input");
    if (!fence_has_allowlist())
        accept_dns("input", FENCE_RANGE(FENCE_GATEWAY));
    admit_filter(link);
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
    return nft_commit(err) ?: copy_resolver_file(resolver_file, err);
}
