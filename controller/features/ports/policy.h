/* Where on the owner's machine a workstation's port may appear. */
#pragma once

#include "controller/base/settings.h"

#include <netinet/in.h>

/* An address and port as the owner's programs dial them. */
struct place {
    char host[INET6_ADDRSTRLEN];
    uint16_t port;
};

extern struct port_range {
    uint16_t first, last; /* both 0 for any */
} policy_range;

extern const struct setting policy_settings[];

/* Fails if BERTH_PORT_RANGE or BERTH_PUBLISHED_ON is malformed. Call it before the others. */
int policy_load(struct error *err);

/* Sets place->host to the one spelling of `host`, or to the default if that is NULL. */
int policy_set_host(struct place *place, const char *host, struct error *err);

/* Returns a listening descriptor, if the owner allows that place. Port 0 takes any free one. */
int policy_listen(const struct place *place, struct error *err);
