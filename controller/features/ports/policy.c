#include "controller/features/ports/policy.h"

#include "controller/serve/http_server.h"
#include "lib/io/net.h"

#include <netdb.h>

#define LOOPBACK_HOSTS "127.*,::1"

struct port_range policy_range;
static struct place published;
static char *hosts_setting, *range_setting;

/* clang-format off */
const struct setting policy_settings[] = {
    {"BERTH_EXPOSE_HOSTS", SETTING_LIST, &hosts_setting,
     .help = "patterns for the addresses on which ports may be exposed, besides loopback"},
    {"BERTH_PORT_RANGE", SETTING_TEXT, &range_setting, "any",
     .help = "the host ports on which ports may be exposed, such as 20000-20099"},
    {0},
};
/* clang-format on */

static int parse_range(const char *text, struct error *err)
{
    const char *dash = strchr(text, '-');
    struct slice low = dash ? SLICE(text, (size_t)(dash - text)) : slice_of(text);
    int64_t first, last;

    if (slice_is(slice_trim(slice_of(text)), "any"))
        return 0;
    if (slice_to_int(slice_trim(low), 1, UINT16_MAX, &first) < 0 ||
        slice_to_int(slice_trim(slice_of(dash ? dash + 1 : text)), first, UINT16_MAX, &last) < 0)
        return error_set(err, EINVAL,
                         "BERTH_PORT_RANGE: \"%s\" is not a range of ports such as 20000-20099",
                         text);
    policy_range = (struct port_range){(uint16_t)first, (uint16_t)last};
    return 0;
}

static int spell_host(struct place *place, const char *host, struct error *err)
{
    struct net_address address;

    int r = net_ip_address(host, 0, &address, err);
    if (r == 0 && getnameinfo((struct sockaddr *)&address.storage, address.len, place->host,
                              sizeof(place->host), NULL, 0, NI_NUMERICHOST) != 0)
        return error_set(err, EINVAL, "\"%s\" is not an address to listen on", host);
    return r;
}

int policy_load(struct error *err)
{
    int r = parse_range(range_setting, err);

    if (r < 0 || !settings.published_on)
        return r;
    if (!policy_range.first)
        return error_set(err, EINVAL,
                         "BERTH_PUBLISHED_ON needs BERTH_PORT_RANGE: the ports that are published");
    r = spell_host(&published, settings.published_on, err);
    return r < 0 ? error_wrap(err, r, "BERTH_PUBLISHED_ON") : 0;
}

static int check_host(const char *host, struct error *err)
{
    if (settings.published_on && !streq(host, published.host))
        return error_set(err, EPERM,
                         "the controller runs in a container whose ports appear on %s only; leave "
                         "host out",
                         published.host);
    if (settings.published_on || settings_list_has(LOOPBACK_HOSTS, host) ||
        settings_list_has(hosts_setting, host))
        return 0;
    return error_set(
        err, EPERM,
        "%s would open the port to other machines; leave host out, or ask the owner to "
        "add it to BERTH_EXPOSE_HOSTS",
        host);
}

int policy_set_host(struct place *place, const char *host, struct error *err)
{
    return spell_host(place, host ?: settings.published_on ?: "127.0.0.1", err)
               ?: check_host(place->host, err);
}

static int check_port(uint16_t port, struct error *err)
{
    /* On any address: a client that dials "localhost" may try ::1 first, and bring its token. */
    if (port == http_server_port())
        return error_set(err, EPERM, "host port %u is Berth's own; choose another", port);
    if (policy_range.first && (port < policy_range.first || port > policy_range.last))
        return error_set(err, EPERM, "the owner allows host ports %u to %u (BERTH_PORT_RANGE)",
                         policy_range.first, policy_range.last);
    return 0;
}

int policy_listen(const struct place *place, struct error *err)
{
    /* What Docker publishes arrives on the container's own interface, never on its loopback. */
    const char *host = settings.published_on ? "0.0.0.0" : place->host;
    struct net_address address;

    int r = check_host(place->host, err) ?: net_ip_address(host, place->port, &address, err);
    if (r < 0 || (place->port && (r = check_port(place->port, err)) < 0))
        return r;

    AUTO_CLOSE int fd = net_listen(&address);
    if (fd == -EADDRINUSE)
        return error_set(err, fd, "another program has port %u on %s", place->port, place->host);
    if (fd == -EADDRNOTAVAIL)
        return error_set(err, fd, "the owner's machine has no address %s", place->host);
    if (fd < 0)
        return error_sys(err, fd, "cannot listen on %s, port %u", place->host, place->port);
    return check_port(net_local_port(fd), err) ?: TAKE_FD(fd);
}
