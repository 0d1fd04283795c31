/*
 * Changes to Berth's one table of nftables, for IPv4 and IPv6. All between nft_begin and nft_commit
 * take effect at once or not at all. A rule is nft_rule, any conditions, and one nft_then.
 */
#pragma once

#include "lib/base/error.h"
#include "lib/linux/ip_range.h"

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

void nft_begin(void);
int nft_commit(struct error *err);

void nft_empty_table(void);
void nft_chain(const char *name);

/* `type` is "filter", "nat" or "raw". */
void nft_hook(const char *name, const char *type, unsigned hook, unsigned policy);
void nft_empty_chain(const char *name);

void nft_rule(const char *chain);

/* `key` is NFT_META_IIF or NFT_META_OIF, and `relation` NFT_CMP_EQ or NFT_CMP_NEQ. */
void nft_if_link(unsigned key, unsigned relation, uint32_t index);
void nft_if_protocol(uint8_t protocol);
void nft_if_source(const struct ip_range *range);
void nft_if_destination(const struct ip_range *range);
void nft_if_ports(uint16_t first, uint16_t last);
void nft_if_byte(unsigned header, unsigned offset, uint8_t value);
void nft_if_state(uint32_t states);                /* it is one of these NF_CT_STATE_BITs */
void nft_if_user(unsigned relation, uint32_t uid); /* never for a packet that is forwarded */

void nft_then(int verdict, const char *chain);
void nft_then_reject(unsigned how);
void nft_then_masquerade(void);
void nft_then_redirect(uint16_t port);
void nft_then_set_zone(uint16_t zone); /* of the way out only, so that answers need no rule */
void nft_then_log(uint16_t group);

/* A socket that gets what is logged to the group. Fails with -EPERM or -EBUSY if one has already.
 */
int nft_open_log(uint16_t group);
