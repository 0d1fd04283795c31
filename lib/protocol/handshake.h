/*
 * The versions that a controller and an agent exchange in berth/hello. Each says which versions of
 * the protocol it speaks, and they go on only if they share one.
 *
 *   1  Berth 0.1
 *   2  charset; git_commit's paths and staged; git_diff's base; berth/pictures; berth/unpack's keep
 *   3  checkpoints; berth/pause; carrying and secrets; plain git push; folders; ssh; berth/revoke;
 *      spares
 */
#pragma once

#include "lib/json/json.h"

/* Raise the first with each new method, tool or argument, and mark that with `since`. */
#define PROTOCOL_VERSION 3
#define PROTOCOL_VERSION_OLDEST 1

enum handshake_peer {
    HANDSHAKE_AGENT,
    HANDSHAKE_CONTROLLER,
};

void handshake_describe(cJSON *hello);

/* Gives the latest version that both speak. */
int handshake_check(const cJSON *hello, enum handshake_peer peer, int *version, struct error *err);
