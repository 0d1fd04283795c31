/*
 * berth-filter, the name filter: it runs beside a workstation that has an allow-list or carried
 * hosts (carry.h), in the network namespace that holds the fence, with no privilege.
 *
 * The fence diverts the workstation's DNS queries to it. It answers for each name that the rules
 * list with a stand-in address, and the fence diverts TCP to those addresses too. So it knows by
 * which name a connection was made, and looks that name up itself.
 *
 *   berth-filter outside     in the outer half's network namespace; berth-outer starts it
 *   berth-filter beside      in a hardened workstation's; a back end starts it as FILTER_USER
 *
 * berth-outer gives it each new set of rules on FILTER_SOCKET: one message (control.h), which may
 * carry an NFLOG socket, and then the rules, each ended by a NUL. It answers FILTER_DONE. Given
 * rules without FENCE_FILTER, it ends with its last connection.
 *
 * Given FENCE_REPORT alone, it first writes what it has counted since it was last asked, in lines
 * of OUTCOME HOST PORT COUNT MILLISECONDS. The port is 0 for a query.
 */
#pragma once

#define FILTER_PROGRAM "berth-filter"
#define FILTER_OUTSIDE "outside"
#define FILTER_BESIDE "beside"
#define FILTER_USER 65533
#define FILTER_SOCKET "\0berth-filter"
#define FILTER_DONE "done\n"

/* Reserved for future use, so no network has them. */
#define FILTER_STAND_INS "250.98.0.0/20"

/* On these, only TLS and HTTP pass by name. */
#define HTTP_PORT 80
#define HTTPS_PORT 443

/* On FENCE_GATEWAY or loopback. Whoever dials the second itself must begin with HTTP's CONNECT. */
#define FILTER_DNS_PORT 61053
#define FILTER_PORT 61054

/*
 * On FENCE_INSIDE or loopback. TCP is for carrying. Each UDP datagram tells of a connection or
 * query that failed: the target that the owner could allow, a newline, and a sentence. Either may
 * be empty.
 */
#define FILTER_AGENT_PORT 61055
#define FILTER_NOTE_MAX 400

/* The NFLOG group of what the kernel refuses under an allow-list. */
#define FILTER_LOG_GROUP 2
