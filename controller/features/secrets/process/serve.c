/*
 * The injector: the process that puts keys into one workspace's requests. All in this folder runs
 * there, and nowhere else. It reads what the workstation and the hosts send, so it confines itself
 * first. It has no authority's key, and only the values for the hosts that are connected to.
 */
#include "controller/base/process.h"
#include "controller/features/secrets/handover.h"
#include "controller/features/secrets/process/confine.h"
#include "controller/features/secrets/process/relay.h"
#include "controller/features/secrets/process/tls.h"
#include "controller/features/secrets/secrets.h"
#include "lib/base/fs.h"

#include <sys/prctl.h>

/* A client that is still sending gets this long to read the last answer. */
#define LINGER_MS 2000

struct connection {
    struct handover fds;
    struct stream *control;
    struct fiber_lock reporting;
    struct fiber *fiber;
    cJSON *opening;
    struct relay relay;
};

static void connection_free(struct connection *connection)
{
    stream_close(connection->relay.client);
    stream_close(connection->relay.server);
    stream_close(connection->control);
    handover_close(&connection->fds);
    relay_free(&connection->relay);
    cJSON_Delete(connection->opening);
    free(connection);
}
DEFINE_AUTO(struct connection *, connection_free)

static void report(struct relay *relay, const cJSON *event)
{
    struct connection *connection = CONTAINER_OF(relay, struct connection, relay);
    SCOPED_SHIELD(); /* half a line would spoil the next */

    fiber_lock(&connection->reporting);
    if (handover_write(connection->control, event) < 0)
        fiber_cancel(connection->fiber);
    fiber_unlock(&connection->reporting);
}

static bool take_keys(struct connection *connection)
{
    AUTO_JSON cJSON *done = JSON_OF({HANDOVER_DONE, json_bool(true)});
    cJSON *keys;

    if (handover_read(connection->control, &keys) < 0)
        return false;
    relay_set_keys(&connection->relay, keys);
    report(&connection->relay, done);
    return true;
}

static void follow_keys(void *argument)
{
    struct connection *connection = argument;

    while (take_keys(connection))
        continue;
    if (fiber_status() == 0)
        fiber_cancel(connection->fiber);
}

static void converse(struct connection *connection)
{
    struct relay *relay = &connection->relay;
    struct error err;

    if (tls_accept(TAKE_FD(connection->fds.client), relay->host,
                   json_get_string(connection->opening, "identity"), &relay->client, &err) < 0)
        return;
    if (tls_connect(TAKE_FD(connection->fds.server), relay->host, &relay->server, &err) < 0)
        relay->failure = err.message;
    bool is_whole = relay_run(relay);

    stream_close(TAKE_PTR(relay->server));
    relay->failure = NULL;
    if (is_whole) {
        SCOPED_TIMEOUT(LINGER_MS);
        stream_finish(relay->client);
        stream_discard(relay->client);
    }
}

static void serve(void *argument)
{
    AUTO(connection_free) struct connection *connection = argument;
    AUTO_GROUP struct fiber_group follower = {0};

    connection->fiber = fiber_self();
    connection->control = stream_from_socket(TAKE_FD(connection->fds.control));
    connection->relay.report = report;
    if (handover_read(connection->control, &connection->opening) < 0 || !take_keys(connection))
        return;
    connection->relay.host = json_get_string(connection->opening, "host");
    connection->relay.port = (uint16_t)json_get_int(connection->opening, "port", 0);
    fiber_start(&follower, follow_keys, connection);
    converse(connection);
}

static int run(UNUSED const struct cli *cli, struct error *err)
{
    struct buf authorities = {0};
    struct handover fds;

    if (!process_is_run_by_controller())
        return error_set(err, CLI_EUSAGE, "only the controller runs this; see `berth secret`");
    prctl(PR_SET_NAME, "berth-secrets");
    fd_read_all(STDIN_FILENO, &authorities);
    int r = tls_start(buf_slice(&authorities), err) ?: confine(err);
    buf_free(&authorities);
    if (r < 0)
        return r;

    while (handover_receive(PROCESS_SOCKET_FD, &fds) == 0) {
        struct connection *connection = NEW(struct connection);

        connection->fds = fds;
        fiber_start(NULL, serve, connection);
    }
    _exit(EXIT_SUCCESS); /* an orderly exit makes calls that are no longer allowed */
}

const struct cli_verb injector_verb = {
    .name = INJECTOR_VERB,
    .summary = "Put keys into a workspace's requests, for the controller.",
    .hidden = true,
    .run = run,
};
