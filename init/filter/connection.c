#include "init/filter/connection.h"

#include "init/filter/tally.h"
#include "init/filter/upstream.h"

static bool permits(const struct connection *connection, const struct place *place)
{
    return rules_access(place) >= connection->needs || (connection->is_tls && rules_carry(place));
}

int connection_judge(struct connection *connection, const struct place *place, enum access needs,
                     struct error *err)
{
    struct ip_range address;

    connection->named = *place;
    connection->needs = needs;
    if (permits(connection, place))
        return 0;

    if (needs == ACCESS_ANY && place_has_web_port(place) && !place_address(place, &address))
        return error_set(err, EACCES, "Only TLS and HTTP/1 that name their host may pass to %s.",
                         PLACE_TEXT(place));
    if (needs == ACCESS_WEB && place_has_web_port(place) && !place_address(place, &address))
        slice_copy(slice_of(place->host), connection->to_allow, sizeof(connection->to_allow));
    else
        place_format(place, connection->to_allow);
    return error_set(err, EACCES, "%s", "");
}

bool connection_is_allowed(const struct connection *connection)
{
    bool would_be_carried =
        connection->is_tls && !connection->is_direct && rules_carry(&connection->place);

    if (!connection->server.stream)
        return permits(connection, &connection->named);
    return permits(connection, &connection->place) && permits(connection, &connection->named) &&
           would_be_carried == connection->is_carried;
}

static int connect_straight(struct connection *connection, struct error *err)
{
    struct place closed = {0};

    int r = upstream_connect(&connection->place, &connection->server, &closed, err);
    place_format(&closed, connection->to_allow);
    if (r != -EACCES)
        connection->to_allow[0] = '\0';
    return r;
}

bool connection_chooses_proxy(const struct connection *connection)
{
    return connection->is_direct || rules_have(RULE_ALLOWLIST);
}

/* Most proxies tunnel only the web, and what else a program speaks it would have sent straight. */
int connection_dial(struct connection *connection, struct error *err)
{
    const struct place *place = &connection->place;

    if (connection->server.stream)
        return 0;
    connection->place = connection->named;
    bool has_proxy = connection_chooses_proxy(connection)
                         ? rules_proxy_for(place, RULE_HTTPS_PROXY, &connection->proxy)
                         : connection->proxy.credentials.len > 0;
    int r = has_proxy ? upstream_tunnel(&connection->proxy, place, &connection->server, err) : 0;
    if (!has_proxy || (r < 0 && !place_has_web_port(place)))
        r = connect_straight(connection, err);
    if (r < 0)
        return r;
    *err = (struct error){""};
    if (!connection->is_direct || !rules_carry(place))
        tally_count(OUTCOME_REACHED, place);
    return 0;
}

static void pass_replies(void *argument)
{
    struct connection *connection = argument;

    if (pump(&connection->server, &connection->client, PUMP_TO_THE_END) < 0 && fiber_status() == 0)
        fiber_cancel(connection->fiber);
}

void connection_start_replies(struct connection *connection)
{
    connection->expects_status = false;
    if (!TAKE_VALUE(connection->has_replies, true))
        fiber_start(&connection->replies, pass_replies, connection);
}

int connection_pass_all(struct connection *connection, struct slice first)
{
    connection_start_replies(connection);
    return stream_write(connection->server.stream, first)
               ?: pump(&connection->client, &connection->server, PUMP_TO_THE_END);
}
