/*
 * Carrying: a TLS connection from inside to one of the hosts that a feature names (`carried` in
 * controller/base/feature.h) ends at the controller, and not at that host.
 *
 * The name filter (fence.h) connects to the agent, and sends the line "NAME:PORT". The agent opens
 * a stream to the controller with CARRY_METHOD {host, port}, which takes the stream over. From then
 * on it has the client's bytes, from the first of its ClientHello. The host is the name in that
 * hello, in lower case. Root inside can send any host and any bytes, so neither proves anything.
 */
#pragma once

#define CARRY_METHOD "berth/carry"

/* Has the agent listen for the filter. */
#define CARRY_LISTEN_METHOD "berth/carry/listen"
#define CARRY_SINCE 3

/*
 * The agent's method {host, port} for the other half: it takes its stream over, and joins it to
 * that host as if nothing were carried. So the fence and the owner's proxy apply. The first bytes
 * must be a ClientHello that names the host. A failure is in words.
 */
#define CARRY_DIAL_METHOD "berth/carry/dial"
