/*
 * The fence: rules in a network namespace that the workstation has no power over. outer.h has the
 * commands that set it. Each RULE is one argument, and a LIST is ADDRESS[/BITS],... or empty:
 *
 *   FIRST-LAST=LIST  opens those TCP and UDP ports, whatever another rule says
 *   open=LIST
 *   close=LIST
 *   neighbours       closes the subnets that the container is on
 *
 * Of the last three, the first that matches a packet decides. What none matches is refused.
 * The name servers of the container's /etc/resolv.conf are open on port 53.
 *
 * These are for a workstation with a name filter (name_filter.h):
 *
 *   filter                   it runs, and gets the queries for those name servers
 *   divert:FIRST-LAST=LIST   it gets those TCP connections
 *   allowlist                the name servers, and what later rules open, are open to it alone
 *   name[:FIRST-LAST]=NAME   it passes connections to that name, which may be a pattern
 *   carry:FIRST-LAST=NAME    it hands TLS connections to that name to the agent (carry.h)
 *   http_proxy:PORT-PORT=HOST CREDENTIALS LIST     the owner's proxies, and the names that need
 *   https_proxy:PORT-PORT=HOST CREDENTIALS LIST    none. CREDENTIALS are in base64, or empty.
 *   no_proxy=NAME,...
 *   report                   alone, changes nothing, and prints what the filter has counted
 */
#pragma once

#include "lib/base/slice.h"

#define FENCE_OPEN "open"
#define FENCE_CLOSE "close"
#define FENCE_NEIGHBOURS "neighbours"
#define FENCE_FILTER "filter"
#define FENCE_DIVERT "divert"
#define FENCE_ALLOWLIST "allowlist"
#define FENCE_NAME "name"
#define FENCE_CARRY "carry"
#define FENCE_HTTP_PROXY "http_proxy"
#define FENCE_HTTPS_PROXY "https_proxy"
#define FENCE_NO_PROXY "no_proxy"
#define FENCE_REPORT "report"

struct fence_rule {
    enum fence_rule_kind {
        RULE_PORTS,
        RULE_OPEN,
        RULE_CLOSE,
        RULE_DIVERT,
        RULE_NEIGHBOURS, /* from here on, the value is no LIST */
        RULE_ALLOWLIST,
        RULE_FILTER,
        RULE_NAME,
        RULE_CARRY,
        RULE_HTTP_PROXY,
        RULE_HTTPS_PROXY,
        RULE_NO_PROXY,
        RULE_REPORT,
    } kind;
    uint16_t first_port, last_port; /* 0 if it names none */
    struct slice value;
};

bool fence_rule_parse(struct slice word, struct fence_rule *rule);

/* The list ends with NULL or "--". */
bool fence_rules_have(char *const rules[], const char *word);

/*
 * A back end sets this to the workspace's network. With FENCE_ALLOWLIST, not even DNS passes before
 * the first rules. A runtime without it is of a Berth that knows no filter.
 */
#define FENCE_NETWORK_VARIABLE "BERTH_NETWORK_MODE"

/*
 * The link between the halves of init. RFC 7335 keeps the IPv4 addresses for use within one host,
 * so no network has them. The inner end is in the link group FENCE_IPV6_GROUP if IPv6 leads out.
 */
#define FENCE_INNER_LINK "eth0"
#define FENCE_GATEWAY "192.0.0.5"
#define FENCE_INSIDE "192.0.0.6"
#define FENCE_BITS "/30"
#define FENCE_GATEWAY6 "fd62:6572:7468::1"
#define FENCE_INSIDE6 "fd62:6572:7468::2"
#define FENCE_BITS6 "/126"
#define FENCE_IPV6_GROUP 6

/* The hop limit of the outer half's own refusals. A packet that it has forwarded has less. */
#define FENCE_HOP_LIMIT 255

/*
 * With this variable set, init starts nothing until a helper has sent it one message (control.h) on
 * the abstract socket. The message may carry an NFLOG socket that gets each refused packet. So that
 * no link in the image can lead to another init, it is started from a folder with a random name.
 */
#define FENCE_AWAIT_VARIABLE "BERTH_AWAIT_FENCE"
#define FENCE_SOCKET "\0berth-fence"
#define FENCE_FOLDER_PREFIX "/.fence-"

/* The agent's descriptor of that NFLOG socket, or of a packet socket that gets the refusals. */
#define FENCE_REFUSALS_VARIABLE "BERTH_REFUSALS_FD"
