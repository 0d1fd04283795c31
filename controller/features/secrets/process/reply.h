/* Passes a host's reply on to the client, with every key starred out. */
#pragma once

#include "controller/features/secrets/process/masker.h"
#include "controller/features/secrets/process/message.h"

/* Fails with -EPROTO if what follows its head could not be masked. */
int reply_check(const struct message *reply, bool websocket_is_wanted, struct error *err);

/*
 * Sends a reply whose head has been read and checked, as its body comes. One that is compressed is
 * sent unpacked. Set reply->wants_close and reply->is_old first if the request had them. After a
 * change to WebSocket, this goes on until the host has no more to say.
 */
int reply_relay(struct message *reply, const struct mask_set *masks, struct stream *client,
                struct error *err);
