/* The rules in force (lib/protocol/fence.h), as the filter asks them. They may change in any wait.
 */
#pragma once

#include "init/filter/place.h"
#include "lib/base/buf.h"
#include "lib/protocol/fence.h"

/* Each includes the one before. */
enum access {
    ACCESS_NONE,
    ACCESS_WEB, /* TLS or HTTP that names its host */
    ACCESS_ANY,
};

/* One of the owner's proxies. It is a copy, and so outlasts the rules. */
struct owner_proxy {
    char *text;
    struct slice credentials, addresses;
    uint16_t port;
};

static inline void owner_proxy_free(struct owner_proxy *proxy)
{
    free(proxy->text);
    *proxy = (struct owner_proxy){0};
}

/* Takes the words, each ended by a NUL. False, with nothing changed, if one is no rule. */
bool rules_replace(struct buf *words);

bool rules_have(enum fence_rule_kind kind);

/* Whether the filter gives this name a stand-in address. */
bool rules_know_name(const char *name);

enum access rules_access(const struct place *place);
bool rules_carry(const struct place *place);

/* Whether the fence lets the filter itself connect there, as far as the rules tell. */
bool rules_open_to_filter(const struct ip_range *address, uint16_t port);

/* The proxy that is at this place. */
bool rules_proxy_at(const struct place *place, struct owner_proxy *proxy);

/* The one of this kind through which a place is to be reached. */
bool rules_proxy_for(const struct place *place, enum fence_rule_kind kind,
                     struct owner_proxy *proxy);
