#include "controller/backend/fence_target.h"

#include <stdio.h>

#define DIGITS "0123456789"
#define SEPARATORS ", \t\r\n"
#define TYPED_MAX 512
#define FORMS                                                                                      \
    "write api.example.com, *.example.com, 192.168.1.5:80, 10.0.0.0/8, [fd00::1]:80 or host:5432"

static bool is_made_of(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

/* Leaves HOST[:PORT] of a URL, and gives the port that its scheme implies. */
static char *strip_url(char *text, const char **port)
{
    char *start = strstr(text, "://");

    if (!start)
        return text;
    *start = '\0';
    *port = !strcasecmp(text, "http") ? "80" : !strcasecmp(text, "https") ? "443" : "";
    start += strlen("://");
    start[strcspn(start, "/?#")] = '\0';
    return strrchr(start, '@') ? strrchr(start, '@') + 1 : start;
}

/* A colon in an IPv6 address begins a port only after brackets or a prefix's length. */
static char *split_port(char *text, const char **port)
{
    char *last = strrchr(text, ':'), *closing = strchr(text, ']'), *slash = strchr(text, '/');

    if (last && (closing ? last > closing : last == strchr(text, ':') || (slash && last > slash))) {
        *last = '\0';
        *port = last + 1;
    }
    if (*text != '[' || !closing || (closing[1] && closing[1] != '/'))
        return text;
    memmove(closing, closing + 1, strlen(closing));
    return text + 1;
}

static bool parse_ports(const char *text, struct fence_target *target)
{
    const char *dash = strchr(text, '-');
    struct slice low = dash ? SLICE(text, (size_t)(dash - text)) : slice_of(text);
    int64_t first, last;

    if (streq(text, "*"))
        return true;
    if (slice_to_int(low, 1, UINT16_MAX, &first) < 0 ||
        slice_to_int(dash ? slice_of(dash + 1) : low, first, UINT16_MAX, &last) < 0)
        return false;
    target->first_port = (uint16_t)first;
    target->last_port = (uint16_t)last;
    return true;
}

/* 192.168.1.*, 192.168.*.* or 192.168.* */
static bool parse_wildcard(struct slice text, struct ip_range *range)
{
    unsigned stars = 0, dots = 0;

    for (; slice_ends_with(text, ".*"); text.len -= strlen(".*"))
        stars++;
    for (size_t i = 0; i < text.len; i++)
        dots += text.data[i] == '.';
    if (!stars || dots + stars > 3)
        return false;

    AUTO_FREE char *full =
        xasprintf("%.*s%s/%u", SLICE_ARG(text), &".0.0.0"[2 * dots], 8 * (dots + 1));
    return ip_range_parse(slice_of(full), range);
}

static int parse_place(const char *text, struct fence_target *target, struct error *err)
{
    bool is_range = ip_range_parse(slice_of(text), &target->range) ||
                    parse_wildcard(slice_of(text), &target->range);

    if (!strcasecmp(text, "host") || !strcasecmp(text, FENCE_HOST_NAME))
        target->kind = TARGET_HOST;
    else if (!strcasecmp(text, "all") || streq(text, "*"))
        target->kind = TARGET_ALL;
    else if (!strcasecmp(text, FENCE_PACKAGES))
        target->kind = TARGET_PACKAGES;
    else if (is_range ? ip_range_is_in(&target->range, "127.0.0.0/8,::1,0.0.0.0,::")
                      : !strcasecmp(text, "localhost"))
        return error_set(err, EINVAL,
                         "inside, that is the workstation itself. For a server on the engine's "
                         "host, write host:PORT, and have it listen on more than loopback");
    else if (is_range && ip_range_is_in(&target->range, "::ffff:0:0/96"))
        return error_set(err, EINVAL, "write an IPv4 address without ::ffff:");
    else if (is_range)
        target->kind = TARGET_RANGE;
    else if (is_made_of(text, DIGITS))
        return error_set(err, EINVAL, "for that port of the engine's host, write host:%s", text);
    else if (dns_pattern_parse(slice_of(text), target->name))
        target->kind = TARGET_NAME;
    else if (is_made_of(text, LETTERS_AND_DIGITS "-_"))
        return error_set(err, EINVAL, "write the full name, such as %s.example.com", text);
    else
        return error_set(err, EINVAL, "it is no name, address or range; " FORMS);
    return 0;
}

int fence_target_parse(struct slice text, struct fence_target *target, struct error *err)
{
    struct fence_target parsed = {0};
    const char *port = NULL;
    char typed[TYPED_MAX];

    if (!slice_copy(slice_trim(text), typed, sizeof(typed)))
        typed[0] = '\0';
    int r = parse_place(split_port(strip_url(typed, &port), &port), &parsed, err);
    if (r == 0 && port && !parse_ports(port, &parsed))
        r = error_set(err, EINVAL, "it needs a port from 1 to 65535, or a range such as 8000-8100");
    if (r == 0 && parsed.kind == TARGET_PACKAGES && parsed.first_port)
        r = error_set(err, EINVAL, "that set takes no port");
    if (r < 0)
        return error_wrap(err, r, "cannot use \"%.*s\"", SLICE_ARG(text));
    *target = parsed;
    return 0;
}

const char *fence_target_format(const struct fence_target *target,
                                char text[FENCE_TARGET_TEXT_SIZE])
{
    char range[IP_RANGE_TEXT_SIZE];
    const char *place = target->kind == TARGET_HOST       ? "host"
                        : target->kind == TARGET_ALL      ? "all"
                        : target->kind == TARGET_PACKAGES ? FENCE_PACKAGES
                        : target->kind == TARGET_NAME     ? target->name
                                                          : ip_range_format(&target->range, range);
    bool brackets = target->first_port && strchr(place, ':');

    char *end = stpcpy(stpcpy(stpcpy(text, brackets ? "[" : ""), place), brackets ? "]" : "");
    if (target->first_port)
        end += snprintf(end, sizeof(":65535"), ":%u", target->first_port);
    if (target->last_port != target->first_port)
        snprintf(end, sizeof("-65535"), "-%u", target->last_port);
    return text;
}

bool fence_target_next(struct slice *list, struct slice *entry)
{
    size_t len = 0;

    *list = slice_skip(*list, slice_span(*list, SEPARATORS));
    while (len < list->len && !slice_span(slice_between(*list, len, len + 1), SEPARATORS))
        len++;
    *entry = slice_head(*list, len);
    *list = slice_skip(*list, len);
    return len > 0;
}

bool fence_target_covers(const struct fence_target *outer, const struct fence_target *inner)
{
    if (outer->first_port &&
        (inner->first_port < outer->first_port || inner->last_port > outer->last_port))
        return false;
    if (outer->kind == TARGET_RANGE && inner->kind == TARGET_RANGE)
        return ip_range_holds(&outer->range, &inner->range);
    if (outer->kind == TARGET_NAME && inner->kind == TARGET_NAME)
        return dns_name_matches(slice_of(outer->name), inner->name);
    return outer->kind == TARGET_ALL || outer->kind == inner->kind;
}
