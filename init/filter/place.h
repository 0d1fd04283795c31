/* Where a connection is meant to go. */
#pragma once

#include "lib/dns/name.h"
#include "lib/linux/ip_range.h"
#include "lib/protocol/name_filter.h"

#define PLACE_TEXT_SIZE (DNS_NAME_SIZE + sizeof("[]:65535"))

struct place {
    char host[DNS_NAME_SIZE]; /* a name as dns_name_parse leaves it, or an address */
    uint16_t port;            /* 0 if none is known */
};

/* HOST[:PORT], as in a URL. */
bool place_parse(struct slice text, struct place *place);

struct place place_of_address(const struct ip_range *address, uint16_t port);

/* False if its host is a name. */
bool place_address(const struct place *place, struct ip_range *address);

/* As place_parse reads it. Returns `text`. */
const char *place_format(const struct place *place, char text[PLACE_TEXT_SIZE]);
#define PLACE_TEXT(place) place_format(place, (char[PLACE_TEXT_SIZE]){""})

static inline bool place_has_web_port(const struct place *place)
{
    return place->port == HTTP_PORT || place->port == HTTPS_PORT;
}
