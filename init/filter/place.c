#include "init/filter/place.h"

#include <stdio.h>

bool place_parse(struct slice text, struct place *place)
{
    bool in_brackets = slice_eat(&text, "[");
    size_t len =
        slice_span(text, in_brackets ? "0123456789abcdefABCDEF.:" : LETTERS_AND_DIGITS "._-");
    struct slice host = slice_head(text, len), rest = slice_skip(text, len);
    struct ip_range address;
    int64_t port = 0;

    if (in_brackets && !slice_eat(&rest, "]"))
        return false;
    if (rest.len && (!slice_eat(&rest, ":") || slice_span(rest, "0123456789") != rest.len ||
                     slice_to_int(rest, 1, UINT16_MAX, &port) < 0))
        return false;
    if (ip_range_parse(host, &address)) {
        *place = place_of_address(&address, (uint16_t)port);
        return true;
    }
    place->port = (uint16_t)port;
    return !in_brackets && dns_name_parse(host, place->host);
}

struct place place_of_address(const struct ip_range *address, uint16_t port)
{
    struct place place = {.port = port};

    ip_range_format(address, place.host);
    return place;
}

bool place_address(const struct place *place, struct ip_range *address)
{
    return ip_range_parse(slice_of(place->host), address);
}

const char *place_format(const struct place *place, char text[PLACE_TEXT_SIZE])
{
    int len =
        snprintf(text, PLACE_TEXT_SIZE, strchr(place->host, ':') ? "[%s]" : "%s", place->host);

    if (place->port)
        snprintf(text + len, PLACE_TEXT_SIZE - (size_t)len, ":%u", place->port);
    return text;
}
