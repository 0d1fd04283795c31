#include "controller/features/gateway/child.h"

#include "controller/backend/backend.h"
#include "controller/base/fetch.h"
#include "controller/base/process.h"
#include "controller/base/settings.h"
#include "controller/features/gateway/oauth.h"
#include "lib/base/log.h"

#include <signal.h>
#include <sys/socket.h>

#define EXIT_TIMEOUT_MS (10 * 1000)
#define ASK_TIMEOUT_MS (5 * 60 * 1000) /* the process has shorter ones of its own */
#define REQUEST_BYTES_MAX (256 * KIB)
#define REQUESTS_MAX 2048
#define CONTAINERS_MAX 2 /* a server that dies of the first probe is started once more */
#define CONTAINER_ID_SIZE 14

struct child {
    struct process process;
    int socket;
    unsigned leases;
    struct fiber_group listener;
};

/* The process asks only for the means to reach a server, or what to say of its refusal. */
struct request {
    struct stream *stream;
    cJSON *body;
    struct lease *lease;
};

static struct child *current; /* the one that new leases get, or NULL */
static LIST_HEAD(, lease) leases;

static void reply(struct stream *stream, int outcome, const cJSON *result, struct error *err)
{
    AUTO_BUF struct buf text = {0};

    if (outcome == 0)
        json_print(&text, result);
    wire_reply(stream, outcome, buf_slice(&text), err);
}

/* The image and its arguments come from the registration. The process gets only what to mask. */
static void run_container(const struct request *request, const cJSON *filled, struct error *err)
{
    const struct backend *backend = backend_named(settings.backend);
    AUTO_JSON cJSON *result =
        JSON_OF({"hidden", cJSON_Duplicate(json_get(filled, "hidden"), true)});
    AUTO_STREAM struct stream *server = NULL;
    char id[CONTAINER_ID_SIZE];

    /* It belongs to no workspace, so if this controller dies, the next one removes it. */
    random_hex(id, sizeof(id));
    struct image_server image = {id, json_get_string(filled, "image"), json_get(filled, "args"),
                                 json_get(filled, "env")};
    int r = backend->start_server(&image, &server, err);
    reply(request->stream, r, result, err);
    if (r == 0)
        stream_relay(request->stream, server);

    SCOPED_SHIELD();
    if (backend->remove(&(struct record){.id = id}, err) < 0)
        log_line("cannot remove the container of %s: %s", request->lease->registration->name,
                 err->message);
}

static void answer(void *argument)
{
    AUTO_FREE struct request *request = argument;
    AUTO_STREAM struct stream *stream = request->stream;
    AUTO_JSON cJSON *body = request->body, *filled = NULL;
    struct lease *lease = request->lease;
    bool is_image = json_get(lease->registration->spec, "image");
    struct error err;
    int r;

    if (json_get(body, "status"))
        r = oauth_explain_refusal(lease->registration, body, &err);
    else if (is_image && ++lease->containers > CONTAINERS_MAX)
        r = error_set(&err, EPERM, "its container has been started already");
    else
        r = fill_spec(lease->registration, lease->config, json_get_string(body, "rejected"),
                      &filled, &err);
    if (json_get(filled, "url")) /* each time, since the controller may gain them later */
        json_set(filled, "variables", fetch_variables());
    if (r == 0 && is_image)
        run_container(request, filled, &err);
    else
        reply(stream, r, filled, &err);
}

static void accept_request(void *argument)
{
    AUTO_WIRE_MESSAGE struct wire_message message = {.line.max = REQUEST_BYTES_MAX};
    AUTO_STREAM struct stream *stream = argument;
    AUTO_JSON cJSON *body = NULL;
    struct lease *lease;
    struct error err;

    if (wire_receive(stream, &message, &err) < 0 || json_parse(message.body, &body, &err) < 0)
        return;
    LIST_FOREACH(lease, &leases, entry)
        if (lease->registration && streq(lease->id, json_get_string(body, "lease")))
            break;
    if (!lease || lease->requests.count >= REQUESTS_MAX) {
        reply(stream, error_set(&err, EBUSY, "it has ended, or is too busy"), NULL, &err);
        return;
    }
    struct request *request = NEW(struct request);
    *request = (struct request){TAKE_PTR(stream), TAKE_PTR(body), lease};
    fiber_start(&lease->requests, answer, request);
}

static void listen_to(void *argument)
{
    struct child *child = argument;

    wire_serve(child->socket, accept_request);
    if (current == child)
        current = NULL;
}

static int start(struct error *err)
{
    struct process process;

    int socket = process_start_own("gateway", 0, &process, err);
    if (socket < 0)
        return error_wrap(err, socket, "cannot start the gateway's process");
    current = NEW(struct child);
    *current = (struct child){.process = process, .socket = socket};
    fiber_start(&current->listener, listen_to, current);
    return 0;
}

static void stop(struct child *child)
{
    SCOPED_SHIELD();
    SCOPED_TIMEOUT(EXIT_TIMEOUT_MS);

    shutdown(child->socket, SHUT_RDWR);
    int status = process_wait(&child->process);
    if (status > 0)
        log_line("the gateway's process died with status %d", status);
    process_kill(&child->process);
    fiber_group_stop(&child->listener);
    close(child->socket);
    free(child);
}

int lease_open(struct lease *lease, struct error *err)
{
    int r = current ? 0 : start(err);

    if (r < 0)
        return r;
    random_hex(lease->id, sizeof(lease->id));
    lease->child = current;
    lease->socket = current->socket;
    current->leases++;
    LIST_INSERT_HEAD(&leases, lease, entry);
    return 0;
}

void lease_close(struct lease *lease)
{
    struct child *child = TAKE_PTR(lease->child);

    if (!child)
        return;
    LIST_REMOVE(lease, entry);
    if (current == child && lease->lost)
        current = NULL;
    fiber_group_stop(&lease->requests);
    if (--child->leases)
        return;
    if (current == child)
        current = NULL;
    stop(child);
}

void lease_kill(struct lease *lease)
{
    lease->lost = true;
    kill(lease->child->process.pid, SIGKILL);
}

static int ask_once(const char *kind, const cJSON *request, cJSON **result, struct error *err)
{
    CLEANUP(lease_close) struct lease lease = {0};
    SCOPED_TIMEOUT(ASK_TIMEOUT_MS);

    int r = lease_open(&lease, err) ?: wire_ask(lease.socket, kind, request, result, NULL, err);
    lease.lost = r == -ENOTCONN || r == -ENOLINK;
    return r;
}

int child_ask(const char *kind, cJSON *request, cJSON **result, struct error *err)
{
    json_set(request, "variables", fetch_variables());
    int r = ask_once(kind, request, result, err);
    return r == -ENOTCONN ? ask_once(kind, request, result, err) : r;
}
