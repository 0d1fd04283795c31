#include "controller/features/gateway/child.h"

#include "controller/backend/backend.h"
#include "controller/base/process.h"
#include "controller/base/settings.h"
#include "controller/features/gateway/fill.h"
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
#define VARIABLES_MAX 32

#define INHERITED_VARIABLES "*SAN_OPTIONS,*SAN_SYMBOLIZER_PATH,LD_LIBRARY_PATH,SSL_CERT_DIR,TZ,PATH"

struct child {
    struct process process;
    int socket;
    unsigned leases;
    struct fiber_group listener;
};

struct request {
    struct stream *stream;
    struct wire_message message;
    cJSON *body;
    struct lease *lease;
};

static struct child *current; /* the one that new leases get, or NULL */
static LIST_HEAD(, lease) leases;

/* These go with each request that uses the network, since the controller may gain them later. */
static void add_network_variables(cJSON *message)
{
    static const char *const names[] = {"https_proxy", "HTTPS_PROXY", "http_proxy", "no_proxy",
                                        "NO_PROXY"};
    cJSON *variables = cJSON_CreateObject();

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        json_set_string(variables, names[i], getenv(names[i]));
    json_set_string(variables, "SSL_CERT_FILE", settings.ca_file ?: getenv("SSL_CERT_FILE"));
    json_set(message, "variables", variables);
}

static void reply(struct request *request, int outcome, const cJSON *result, struct error *err)
{
    AUTO_BUF struct buf text = {0};

    json_print(&text, result);
    wire_reply(request->stream, outcome, buf_slice(&text), err);
}

/* The image and its arguments come from the registration. The process gets only what to mask. */
static void run_container(struct request *request, const char *image, cJSON *filled,
                          struct error *err)
{
    const struct backend *backend = backend_named(settings.backend);
    AUTO_JSON cJSON *args = cJSON_DetachItemViaPointer(filled, json_get(filled, "args"));
    AUTO_JSON cJSON *env = cJSON_DetachItemViaPointer(filled, json_get(filled, "env"));
    AUTO_STREAM struct stream *server = NULL;
    char id[CONTAINER_ID_SIZE];

    /* It belongs to no workspace, so if this controller dies, the next one removes it. */
    random_hex(id, sizeof(id));
    int r = backend->start_server(&(struct image_server){id, image, args, env}, &server, err);
    reply(request, r, filled, err);
    if (r == 0)
        stream_relay(request->stream, server);

    SCOPED_SHIELD();
    if (backend->remove(&(struct record){.id = id}, err) < 0)
        log_line("cannot remove the container of %s: %s", request->lease->registration->name,
                 err->message);
}

static void request_free(struct request *request)
{
    if (!request)
        return;
    stream_close(request->stream);
    wire_message_free(&request->message);
    cJSON_Delete(request->body);
    free(request);
}
DEFINE_AUTO(struct request *, request_free)

/* The process asks only for the means to reach a server, or what to say of its refusal. */
static void answer(void *argument)
{
    AUTO(request_free) struct request *request = argument;
    AUTO_JSON cJSON *filled = cJSON_CreateObject();
    struct lease *lease = request->lease;
    const char *image = json_get_string(lease->registration->spec, "image");
    struct error err;
    int r;

    if (slice_is(request->message.kind, "refusal"))
        r = oauth_explain_refusal(lease->registration, request->body, &err);
    else if (image && ++lease->containers > CONTAINERS_MAX)
        r = error_set(&err, EPERM, "its container has been started already");
    else
        r = fill_spec(lease->registration, lease->config,
                      json_get_string(request->body, "rejected"), filled, &err);
    if (json_get(filled, "url"))
        add_network_variables(filled);
    if (r == 0 && image)
        run_container(request, image, filled, &err);
    else
        reply(request, r, filled, &err);
}

static void accept_request(void *stream)
{
    AUTO(request_free) struct request *request = NEW(struct request);
    struct lease *lease;
    struct error err;

    request->stream = stream;
    request->message.line.max = REQUEST_BYTES_MAX;
    if (wire_receive(stream, &request->message, &err) < 0 ||
        json_parse(request->message.body, &request->body, &err) < 0)
        return;
    LIST_FOREACH(lease, &leases, entry)
        if (lease->registration && streq(lease->id, json_get_string(request->body, "lease")))
            break;
    if (!lease || lease->requests.count >= REQUESTS_MAX) {
        wire_reply(stream, error_set(&err, EBUSY, "it has ended, or is too busy"), SLICE_NONE,
                   &err);
        return;
    }
    request->lease = lease;
    fiber_start(&lease->requests, answer, TAKE_PTR(request));
}

static void listen_to(void *argument)
{
    struct child *child = argument;

    wire_serve(child->socket, accept_request);
    if (current == child)
        current = NULL;
}

/* By /proc/self/exe, so that it is this very program even after an upgrade. */
static int start(struct error *err)
{
    const char *argv[] = {"/proc/self/exe", "gateway", NULL}, *env[VARIABLES_MAX + 1] = {0};
    struct process process;
    int pair[2];

    for (size_t i = 0, count = 0; environ[i] && count < VARIABLES_MAX; i++) {
        AUTO_FREE char *name = slice_to_string(SLICE(environ[i], strcspn(environ[i], "=")));

        if (settings_list_has(INHERITED_VARIABLES, name))
            env[count++] = environ[i];
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return error_errno(err, "cannot start the gateway's process");
    AUTO_CLOSE int ours = pair[0], theirs = pair[1];

    struct process_spec spec = {argv, env,
                                .fds = {[STDERR_FILENO] = STDERR_FILENO, [WIRE_FD] = theirs}};
    int r = process_start(&spec, &process, err);
    if (r < 0)
        return error_wrap(err, r, "cannot start the gateway's process");
    current = NEW(struct child);
    *current = (struct child){.process = process, .socket = TAKE_FD(ours)};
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
    add_network_variables(request);
    int r = ask_once(kind, request, result, err);
    return r == -ENOTCONN ? ask_once(kind, request, result, err) : r;
}
