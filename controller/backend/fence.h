/* What a workstation may reach, as the rules that berth-outer takes (lib/protocol/fence.h). */
#pragma once

#include "controller/base/record.h"

/* Private, carrier-grade NAT, link-local, and multicast with broadcast. */
#define FENCE_LOCAL_RANGES                                                                         \
    "10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,fc00::/7,100.64.0.0/10,169.254.0.0/16,fe80::/10,"     \
    "224.0.0.0/4,255.255.255.255,ff00::/8"

/* What a back end knows of the place where the workstation runs. Any member may be NULL. */
struct fence_site {
    const char *host;     /* a LIST: the addresses of the engine's host */
    const char *closed;   /* a LIST: what else is local there, such as a cluster's ranges */
    const cJSON *proxies; /* the URLs of the owner's, by their keys in lib/protocol/proxy.h */
    bool signs_in;        /* the filter is to give one its password, which the workstation lacks */
    const char *no_proxy;
    const char *network; /* the runtime's FENCE_NETWORK_VARIABLE; NULL where no filter can run */
};

/* Appends today's rules to the array `words`. It may wait, to look a proxy's name up. */
int fence_rules(const struct record *record, const struct fence_site *site, cJSON *words,
                struct error *err);

/* Whether those rules need a name filter. */
bool fence_needs_filter(const cJSON *words);

/* For a record that is to have no fence at all: fails if it has an allow-list. */
int fence_refuse_allowlist(const struct record *record, struct error *err);

/* For a record whose BERTH_RUNTIME admits no fence: fails, unless the owner has accepted that. */
int fence_do_without(const struct record *record, struct error *err);
