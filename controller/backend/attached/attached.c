/*
 * Workstations that someone else runs, such as a virtual machine, reached at unix:PATH or
 * vsock:CID:PORT. Berth can only connect and disconnect; it never starts, stops or deletes one.
 */
#include "controller/backend/backend.h"
#include "lib/io/net.h"

#define CONNECT_TIMEOUT_MS 10000

static int parse_endpoint(const char *endpoint, struct net_address *address, struct error *err)
{
    struct slice rest = slice_of(endpoint), first;
    int64_t cid, port;

    if (slice_eat(&rest, "unix:") && slice_starts_with(rest, "/"))
        return net_unix_address(rest.data, address, err);
    if (!slice_eat(&rest, "vsock:") || !slice_split(&rest, ':', &first) ||
        slice_to_int(first, 0, UINT32_MAX, &cid) < 0 ||
        slice_to_int(rest, 1, UINT32_MAX, &port) < 0)
        return error_set(err, EINVAL,
                         "\"%s\" is not an endpoint; write unix:/PATH or vsock:CID:PORT", endpoint);
    *address = net_vsock_address((uint32_t)cid, (uint32_t)port);
    return 0;
}

static int endpoint_prepare(struct record *record, struct error *err)
{
    struct net_address address;

    return parse_endpoint(record->endpoint, &address, err);
}

static int endpoint_connect(const struct record *record, struct stream **stream, struct error *err)
{
    struct net_address address;
    SCOPED_TIMEOUT(CONNECT_TIMEOUT_MS);

    int r = parse_endpoint(record->endpoint, &address, err);
    if (r < 0)
        return r;
    int fd = net_connect(&address);
    if (fd < 0)
        return error_sys(err, fd, "nothing answers at %s; the owner must start that machine",
                         record->endpoint);

    AUTO_STREAM struct stream *connection = stream_from_socket(fd);
    AUTO_FREE char *line =
        record->endpoint_token ? xasprintf("%s\n", record->endpoint_token) : NULL;
    if ((r = stream_write(connection, slice_of(line))) < 0)
        return error_sys(err, r, "cannot send the token to %s", record->endpoint);
    *stream = TAKE_PTR(connection);
    return 0;
}

static int endpoint_inspect(const struct record *record, struct runtime *runtime,
                            UNUSED struct error *err)
{
    bool running = record->state == WORKSPACE_RUNNING;

    *runtime = (struct runtime){.generation = record->generation, .running = running};
    slice_copy(slice_of(running ? "attached" : "detached"), runtime->status,
               sizeof(runtime->status));
    return 0;
}

static int endpoint_create(const struct record *record, UNUSED const struct rpc_progress *progress,
                           struct error *err)
{
    return error_set(err, ENOTSUP,
                     "%s is a machine that Berth did not make, so it cannot remake it",
                     record->endpoint);
}

static int leave_alone(UNUSED const struct record *record, UNUSED struct error *err)
{
    return 0;
}

static int endpoint_find_storage(UNUSED const struct record *record, UNUSED struct buf *missing,
                                 UNUSED struct error *err)
{
    return 0;
}

static void endpoint_explain(UNUSED const struct record *record, struct buf *out)
{
    buf_puts(out, "check that the token is the one that the agent was given");
}

const struct backend attached_backend = {
    .name = "endpoint",
    .prepare = endpoint_prepare,
    .find_storage = endpoint_find_storage,
    .make_storage = leave_alone,
    .chown_storage = leave_alone,
    .create = endpoint_create,
    .start = leave_alone,
    .stop = leave_alone,
    .remove = leave_alone,
    .erase = leave_alone,
    .inspect = endpoint_inspect,
    .connect = endpoint_connect,
    .explain = endpoint_explain,
};
