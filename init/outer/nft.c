#include "init/outer/nft.h"

#include "lib/linux/netlink.h"

#include <linux/netfilter/nf_conntrack_tuple_common.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/netlink.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>

#define TABLE "berth"
#define NAT_PRIORITY (-150) /* ahead of the rules for Docker's name server */
#define RAW_PRIORITY (-300) /* ahead of connection tracking */
#define LOGGED_BYTES 60     /* the headers of IPv6 and TCP */

/* An expression's attribute: a number, or else bytes to compare with. */
struct field {
    unsigned type;
    uint32_t number;
    struct slice data;
};
#define EXPRESSION(name, ...) put_expression(name, (const struct field[]){__VA_ARGS__, {0}})
#define NUMBER(which, value)                                                                       \
    {                                                                                              \
        .type = (which), .number = (uint32_t)(value)                                               \
    }
#define DATA(which, bytes)                                                                         \
    {                                                                                              \
        .type = (which), .data = (bytes)                                                           \
    }

static size_t expressions, element, element_data;

static void put_number(unsigned type, uint32_t number)
{
    uint32_t big_endian = htonl(number);

    netlink_put(type, BYTES_OF(big_endian));
}

static size_t nest(unsigned type)
{
    return netlink_nest(type | NLA_F_NESTED, SLICE_NONE);
}

/* In each kind of message, the first attribute names the table. */
static void begin_change(unsigned type, unsigned flags)
{
    struct nfgenmsg header = {.nfgen_family = NFPROTO_INET};

    netlink_begin(NFNL_SUBSYS_NFTABLES << 8 | type, flags, BYTES_OF(header));
    netlink_put(NFTA_TABLE_NAME, NETLINK_TEXT(TABLE));
}

static void mark_batch(unsigned type)
{
    struct nfgenmsg header = {.res_id = htons(NFNL_SUBSYS_NFTABLES)};

    netlink_begin(type, 0, BYTES_OF(header));
}

void nft_begin(void)
{
    mark_batch(NFNL_MSG_BATCH_BEGIN);
}

int nft_commit(struct error *err)
{
    mark_batch(NFNL_MSG_BATCH_END);

    int r = netlink_send(NETLINK_NETFILTER);
    if (r == -E2BIG)
        return error_set(err, r, "the fence has too many rules; allow fewer and wider ranges");
    if (r < 0)
        return error_sys(
            err, r,
            "the kernel refuses the fence, which takes NET_ADMIN and the modules "
            "nf_tables, nft_ct, nft_reject_inet, nft_chain_nat and nft_masq, and for "
            "an allow-list or a secret nft_redir, nft_log, nfnetlink_log and conntrack "
            "zones");
    return 0;
}

void nft_empty_table(void)
{
    begin_change(NFT_MSG_NEWTABLE, NLM_F_CREATE);
    begin_change(NFT_MSG_DELRULE, 0);
}

void nft_chain(const char *name)
{
    begin_change(NFT_MSG_NEWCHAIN, NLM_F_CREATE);
    netlink_put(NFTA_CHAIN_NAME, NETLINK_TEXT(name));
}

void nft_hook(const char *name, const char *type, unsigned hook, unsigned policy)
{
    bool is_nat = streq(type, "nat");
    int priority = is_nat ? NAT_PRIORITY : streq(type, "raw") ? RAW_PRIORITY : 0;

    nft_chain(name);
    netlink_put(NFTA_CHAIN_TYPE, NETLINK_TEXT(is_nat ? type : "filter"));
    put_number(NFTA_CHAIN_POLICY, policy);
    size_t place = nest(NFTA_CHAIN_HOOK);
    put_number(NFTA_HOOK_HOOKNUM, hook);
    put_number(NFTA_HOOK_PRIORITY, (uint32_t)priority);
    netlink_unnest(place);
}

void nft_empty_chain(const char *name)
{
    begin_change(NFT_MSG_DELRULE, 0);
    netlink_put(NFTA_RULE_CHAIN, NETLINK_TEXT(name));
}

void nft_rule(const char *chain)
{
    begin_change(NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND);
    netlink_put(NFTA_RULE_CHAIN, NETLINK_TEXT(chain));
    expressions = nest(NFTA_RULE_EXPRESSIONS);
}

static void open_expression(const char *name)
{
    element = nest(NFTA_LIST_ELEM);
    netlink_put(NFTA_EXPR_NAME, NETLINK_TEXT(name));
    element_data = nest(NFTA_EXPR_DATA);
}

static void close_expression(void)
{
    netlink_unnest(element_data);
    netlink_unnest(element);
    netlink_unnest(expressions);
}

static void put_expression(const char *name, const struct field *field)
{
    for (open_expression(name); field->type; field++) {
        if (!field->data.len) {
            put_number(field->type, field->number);
            continue;
        }
        size_t value = nest(field->type);
        netlink_put(NFTA_DATA_VALUE, field->data);
        netlink_unnest(value);
    }
    close_expression();
}

static void load_meta(unsigned key)
{
    EXPRESSION("meta", NUMBER(NFTA_META_DREG, NFT_REG_1), NUMBER(NFTA_META_KEY, key));
}

static void load_packet(unsigned header, size_t offset, size_t len)
{
    EXPRESSION("payload", NUMBER(NFTA_PAYLOAD_DREG, NFT_REG_1), NUMBER(NFTA_PAYLOAD_BASE, header),
               NUMBER(NFTA_PAYLOAD_OFFSET, offset), NUMBER(NFTA_PAYLOAD_LEN, len));
}

static void keep_bits(struct slice mask)
{
    EXPRESSION("bitwise", NUMBER(NFTA_BITWISE_SREG, NFT_REG_1),
               NUMBER(NFTA_BITWISE_DREG, NFT_REG_1), NUMBER(NFTA_BITWISE_LEN, mask.len),
               DATA(NFTA_BITWISE_MASK, mask),
               DATA(NFTA_BITWISE_XOR, SLICE(&in6addr_any, mask.len)));
}

static void compare(unsigned relation, struct slice value)
{
    EXPRESSION("cmp", NUMBER(NFTA_CMP_SREG, NFT_REG_1), NUMBER(NFTA_CMP_OP, relation),
               DATA(NFTA_CMP_DATA, value));
}

void nft_if_link(unsigned key, unsigned relation, uint32_t index)
{
    load_meta(key);
    compare(relation, BYTES_OF(index));
}

void nft_if_protocol(uint8_t protocol)
{
    load_meta(NFT_META_L4PROTO);
    compare(NFT_CMP_EQ, BYTES_OF(protocol));
}

static void if_address(const struct ip_range *range, size_t offset, size_t offset6)
{
    load_meta(NFT_META_NFPROTO);
    compare(NFT_CMP_EQ, BYTES_OF(range->family));
    load_packet(NFT_PAYLOAD_NETWORK_HEADER, range->family == AF_INET ? offset : offset6,
                range->len);
    keep_bits(SLICE(range->mask, range->len));
    compare(NFT_CMP_EQ, SLICE(range->first, range->len));
}

void nft_if_source(const struct ip_range *range)
{
    if_address(range, offsetof(struct iphdr, saddr), offsetof(struct ip6_hdr, ip6_src));
}

void nft_if_destination(const struct ip_range *range)
{
    if_address(range, offsetof(struct iphdr, daddr), offsetof(struct ip6_hdr, ip6_dst));
}

void nft_if_ports(uint16_t first, uint16_t last)
{
    uint16_t low = htons(first), high = htons(last);

    load_packet(NFT_PAYLOAD_TRANSPORT_HEADER, offsetof(struct udphdr, dest), sizeof(low));
    compare(NFT_CMP_GTE, BYTES_OF(low));
    compare(NFT_CMP_LTE, BYTES_OF(high));
}

void nft_if_byte(unsigned header, unsigned offset, uint8_t value)
{
    load_packet(header, offset, sizeof(value));
    compare(NFT_CMP_EQ, BYTES_OF(value));
}

void nft_if_state(uint32_t states)
{
    EXPRESSION("ct", NUMBER(NFTA_CT_DREG, NFT_REG_1), NUMBER(NFTA_CT_KEY, NFT_CT_STATE));
    keep_bits(BYTES_OF(states));
    compare(NFT_CMP_NEQ, SLICE(&in6addr_any, sizeof(states)));
}

void nft_if_user(unsigned relation, uint32_t uid)
{
    load_meta(NFT_META_SKUID);
    compare(relation, BYTES_OF(uid));
}

void nft_then(int verdict, const char *chain)
{
    open_expression("immediate");
    put_number(NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
    size_t data = nest(NFTA_IMMEDIATE_DATA), value = nest(NFTA_DATA_VERDICT);
    put_number(NFTA_VERDICT_CODE, (uint32_t)verdict);
    if (chain)
        netlink_put(NFTA_VERDICT_CHAIN, NETLINK_TEXT(chain));
    netlink_unnest(value);
    netlink_unnest(data);
    close_expression();
}

void nft_then_reject(unsigned how)
{
    uint8_t code = NFT_REJECT_ICMPX_ADMIN_PROHIBITED;

    open_expression("reject");
    put_number(NFTA_REJECT_TYPE, how);
    netlink_put(NFTA_REJECT_ICMP_CODE, BYTES_OF(code));
    close_expression();
}

void nft_then_masquerade(void)
{
    open_expression("masq");
    close_expression();
}

void nft_then_redirect(uint16_t port)
{
    uint16_t big_endian = htons(port);

    EXPRESSION("immediate", NUMBER(NFTA_IMMEDIATE_DREG, NFT_REG_1),
               DATA(NFTA_IMMEDIATE_DATA, BYTES_OF(big_endian)));
    EXPRESSION("redir", NUMBER(NFTA_REDIR_REG_PROTO_MIN, NFT_REG_1));
}

void nft_then_set_zone(uint16_t zone)
{
    uint8_t direction = IP_CT_DIR_ORIGINAL;

    EXPRESSION("immediate", NUMBER(NFTA_IMMEDIATE_DREG, NFT_REG_1),
               DATA(NFTA_IMMEDIATE_DATA, BYTES_OF(zone)));
    open_expression("ct");
    put_number(NFTA_CT_KEY, NFT_CT_ZONE);
    put_number(NFTA_CT_SREG, NFT_REG_1);
    netlink_put(NFTA_CT_DIRECTION, BYTES_OF(direction));
    close_expression();
}

void nft_then_log(uint16_t group)
{
    uint16_t big_endian = htons(group);

    open_expression("log");
    netlink_put(NFTA_LOG_GROUP, BYTES_OF(big_endian));
    close_expression();
}

int nft_open_log(uint16_t group)
{
    struct nfgenmsg header = {.res_id = htons(group)};
    struct nfulnl_msg_config_cmd command = {NFULNL_CFG_CMD_BIND};
    struct nfulnl_msg_config_mode mode = {.copy_range = htonl(LOGGED_BYTES),
                                          .copy_mode = NFULNL_COPY_PACKET};
    uint32_t at_once = htonl(1);

    netlink_begin(NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0, BYTES_OF(header));
    netlink_put(NFULA_CFG_CMD, BYTES_OF(command));
    netlink_put(NFULA_CFG_MODE, BYTES_OF(mode));
    netlink_put(NFULA_CFG_QTHRESH, BYTES_OF(at_once));
    return netlink_send_and_keep(NETLINK_NETFILTER);
}
