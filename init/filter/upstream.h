/* The filter's own connections outwards. A failure leaves a sentence for a command's result. */
#pragma once

#include "init/filter/pump.h"
#include "init/filter/rules.h"

/* Fails with -EACCES if the fence closes each of the name's addresses, and stores one in *closed.
 */
int upstream_connect(const struct place *place, struct socket_end *server, struct place *closed,
                     struct error *err);

int upstream_connect_to_proxy(const struct owner_proxy *proxy, struct socket_end *server,
                              struct error *err);

/* Appends the header line with the proxy's credentials, if it has any. */
void upstream_add_credentials(const struct owner_proxy *proxy, struct buf *head);

/* Has the proxy connect to the place. */
int upstream_tunnel(const struct owner_proxy *proxy, const struct place *place,
                    struct socket_end *server, struct error *err);
