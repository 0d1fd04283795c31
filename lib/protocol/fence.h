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
 */
#pragma once

#define FENCE_OPEN "open"
#define FENCE_CLOSE "close"
#define FENCE_NEIGHBOURS "neighbours"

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
