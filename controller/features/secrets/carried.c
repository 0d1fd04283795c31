/*
 * The controller's part in a connection to a secret's host. It passes bytes between the workstation
 * and the injector, both of which are encrypted, gives the injector its keys, and records their
 * use. The way out to the host leads through the workstation's fence (lib/protocol/carry.h).
 */
#include "controller/audit/audit.h"
#include "controller/features/secrets/authority.h"
#include "controller/features/secrets/grant.h"
#include "controller/features/secrets/injector.h"
#include "controller/features/secrets/secrets.h"
#include "controller/workspace/workspace.h"
#include "lib/dns/name.h"
#include "lib/protocol/carry.h"

#define RENEW_TIMEOUT_MS (60 * 1000) /* the keyring may be asking the owner for a password */
#define LAST_EVENTS_MS 1000

struct carried {
    struct workspace *workspace;
    char host[DNS_NAME_SIZE];
    uint16_t port;

    struct stream *client, *server; /* by way of the workstation; the first is the request's */
    struct stream *control, *to_client_side, *to_server_side; /* to the injector */
    struct injector *injector;

    uint64_t sent, in_force; /* the changes that its keys have, by number */
    bool is_over;
    LIST_ENTRY(carried) entry;
};

static LIST_HEAD(, carried) connections;
static uint64_t latest_change = 1;
static struct waitq renewal;

static void carried_free(struct carried *carried)
{
    LIST_REMOVE(carried, entry);
    fiber_wake(&renewal);
    stream_close(carried->server);
    stream_close(carried->control);
    stream_close(carried->to_client_side);
    stream_close(carried->to_server_side);
    if (carried->injector)
        injector_release(carried->injector);
}

/* Only those for this host, and there must be one. */
static int gather_keys(const struct carried *carried, cJSON *keys, struct error *err)
{
    AUTO_JSON cJSON *grants = grants_of(&carried->workspace->record);
    const cJSON *grant;

    cJSON_ArrayForEach(grant, grants) {
        if (!grant_covers(grant, carried->host, carried->port))
            continue;
        AUTO_FREE char *placeholder = grant_placeholder(grant), *value = NULL;
        int r = grant_value(grant, &value, err);
        if (r < 0)
            return r;
        json_set(keys, json_get_string(grant, "name"),
                 JSON_OF({"placeholder", json_string(placeholder)}, {"value", json_string(value)}));
    }
    return keys->child ? 0
                       : error_set(err, ENOKEY, "this workspace has no secret for %s:%u",
                                   carried->host, carried->port);
}

static void end(struct carried *carried)
{
    carried->is_over = true;
    fiber_wake(&renewal);
}

static void record_event(const struct carried *carried, cJSON *event)
{
    AUTO_FREE char *error = xstrdup(json_get_string(event, "error"));
    AUTO_BUF struct buf arguments = {0};

    cJSON_DeleteItemFromObjectCaseSensitive(event, "error");
    JSON_SET(event, {"host", json_string(carried->host)}, {"port", json_int(carried->port)});
    json_print(&arguments, event);
    audit_record(&(struct audit_event){"workstation", "secret_use", &carried->workspace->record,
                                       buf_slice(&arguments), .error = error});
}

static void listen_to_injector(void *argument)
{
    struct carried *carried = argument;

    for (;;) {
        AUTO_JSON cJSON *event = NULL;

        if (fiber_share() < 0 || handover_read(carried->control, &event) < 0 ||
            !cJSON_IsObject(event))
            return;
        if (json_get(event, HANDOVER_DONE)) {
            carried->in_force = carried->sent;
            fiber_wake(&renewal);
        } else {
            record_event(carried, event);
        }
    }
}

/* However the client's bytes end, the injector is told, and may still have an answer. */
static void pass_from_client(void *argument)
{
    struct carried *carried = argument;

    stream_copy(carried->client, carried->to_client_side);
    stream_finish(carried->to_client_side);
}

static void pass_to_client(void *argument)
{
    struct carried *carried = argument;

    stream_copy(carried->to_client_side, carried->client);
    end(carried);
}

static void pass_server_side(void *argument)
{
    struct carried *carried = argument;

    if (stream_splice(carried->server, carried->to_server_side) < 0)
        stream_finish(carried->to_server_side);
}

static int renew_keys(struct carried *carried)
{
    AUTO_JSON cJSON *keys = cJSON_CreateObject();
    SCOPED_TIMEOUT(RENEW_TIMEOUT_MS);

    carried->sent = latest_change;
    int r = gather_keys(carried, keys, IGNORE_ERROR) ?: handover_write(carried->control, keys);
    while (r == 0 && !carried->is_over && carried->in_force != carried->sent)
        r = fiber_wait(&renewal);
    return r;
}

static int hand_over(struct carried *carried, struct error *err)
{
    CLEANUP(handover_close)
    struct handover fds = {stream_pair(&carried->control), stream_pair(&carried->to_client_side),
                           stream_pair(&carried->to_server_side)};
    const char *identity;

    int r = MIN(fds.control, MIN(fds.client, fds.server));
    if (r < 0)
        return error_sys(err, r, "cannot reach the process for secrets");
    if ((r = authority_issue(carried->host, &identity, err)) < 0)
        return r;
    AUTO_JSON cJSON *opening =
        JSON_OF({"host", json_string(carried->host)}, {"port", json_int(carried->port)},
                {"identity", json_string(identity)});
    if ((r = handover_write(carried->control, opening)) < 0)
        return error_sys(err, r, "cannot reach the process for secrets");
    return injector_take(carried->workspace->record.id, &fds, &carried->injector, err);
}

static int dial(struct carried *carried, struct error *err)
{
    AUTO_JSON cJSON *where =
        JSON_OF({"host", json_string(carried->host)}, {"port", json_int(carried->port)});

    return link_open_stream(carried->workspace, CARRY_DIAL_METHOD, where, &carried->server, NULL,
                            err);
}

/* The injector's last events are still read once the connection is over. */
static void serve(struct carried *carried)
{
    AUTO_GROUP struct fiber_group listening = {0}, passing = {0};
    int r = 0;

    fiber_start(&listening, listen_to_injector, carried);
    fiber_start(&passing, pass_from_client, carried);
    fiber_start(&passing, pass_to_client, carried);
    fiber_start(&passing, pass_server_side, carried);
    while (r == 0 && !carried->is_over)
        r = carried->sent != latest_change ? renew_keys(carried) : fiber_wait(&renewal);
    fiber_group_stop(&passing);
    stream_finish(carried->control);

    SCOPED_SHIELD();
    SCOPED_TIMEOUT(LAST_EVENTS_MS);
    fiber_group_wait(&listening, 0);
}

static int read_destination(struct slice params, struct carried *carried, struct error *err)
{
    char host[DNS_NAME_SIZE];
    int64_t port;

    if (!json_copy_string(json_member(params, "host"), host, sizeof(host)) ||
        !dns_name_parse(slice_of(host), carried->host) ||
        slice_to_int(json_member(params, "port"), 1, UINT16_MAX, &port) < 0)
        return error_set(err, EINVAL, "a host's name and a port are needed");
    carried->port = (uint16_t)port;
    return 0;
}

int carried_handle(struct mcp_request *request, struct error *err)
{
    CLEANUP(carried_free) struct carried carried = {.workspace = request->exchange->context};
    AUTO_JSON cJSON *keys = cJSON_CreateObject();

    LIST_INSERT_HEAD(&connections, &carried, entry);
    int r = read_destination(request->params, &carried, err) ?: gather_keys(&carried, keys, err);
    r = r ?: dial(&carried, err) ?: hand_over(&carried, err);
    r = r ?: mcp_accept(request, &carried.client, err);
    if (r == 0)
        serve(&carried);
    return r;
}

static bool is_any_behind(uint64_t change)
{
    const struct carried *carried;

    LIST_FOREACH(carried, &connections, entry)
        if (carried->sent && carried->in_force < change)
            return true;
    return false;
}

void carried_renew(void)
{
    uint64_t change = ++latest_change;

    fiber_wake(&renewal);
    while (is_any_behind(change) && fiber_wait(&renewal) == 0)
        continue;
    injectors_end_unused();
}
