#include "controller/backend/docker/engine_dial.h"

#include "controller/base/data_dir.h"
#include "controller/base/process.h"
#include "controller/base/settings.h"
#include "lib/base/digest.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/io/net.h"

#define USUAL_SOCKET "/var/run/docker.sock"
#define PRIVATE_SOCKET "/run/berth-engine/docker.sock"
#define CONFIG_FILE_MAX (4 * MIB)
#define STAND_IN_NAME "engine.sock"
#define REMOTE_CONNECTIONS_MAX 1024

/* A local socket that stands in for a remote engine's. */
static struct {
    int listener;
    struct fiber_group server;
} stand_in = {.listener = -1};

/* A file of the Docker CLI's configuration, or NULL. */
static cJSON *read_config(const char *name)
{
    const char *folder = getenv("DOCKER_CONFIG");
    AUTO_FREE char *path = folder ? xasprintf("%s/%s", folder, name)
                                  : xasprintf("%s/.docker/%s", getenv("HOME") ?: "", name);
    struct error ignored;
    cJSON *config = NULL;

    json_load(path, CONFIG_FILE_MAX, &config, &ignored);
    return config;
}

static char *context_host(const char *context)
{
    char digest[SHA256_HEX_SIZE];

    digest_sha256_hex(slice_of(context), digest);
    AUTO_FREE char *name = xasprintf("contexts/meta/%s/meta.json", digest);
    AUTO_JSON cJSON *meta = read_config(name);
    return xstrdup(json_get_string(json_get(json_get(meta, "Endpoints"), "docker"), "Host"));
}

static char *find_host(void)
{
    if (settings.docker_host)
        return xstrdup(settings.docker_host);

    AUTO_JSON cJSON *config = read_config("config.json");
    const char *context = getenv("DOCKER_CONTEXT") ?: json_get_string(config, "currentContext");
    char *host = context ? context_host(context) : NULL;
    if (host)
        return host;

    struct error ignored;
    AUTO_CLOSE int usual = net_connect_unix(USUAL_SOCKET, &ignored);
    bool use_private = usual < 0 && access(PRIVATE_SOCKET, F_OK) == 0;
    return xasprintf("unix://%s", use_private ? PRIVATE_SOCKET : USUAL_SOCKET);
}

char *engine_host_for_cli(void)
{
    AUTO_FREE char *host = find_host();

    return settings.docker_host || streq(host, "unix://" PRIVATE_SOCKET) ? TAKE_PTR(host) : NULL;
}

cJSON *engine_proxies(void)
{
    AUTO_JSON cJSON *config = read_config("config.json");
    const cJSON *entries = json_get(config, "proxies");
    AUTO_FREE char *host = entries ? find_host() : NULL;

    return host ? cJSON_Duplicate(json_get(entries, host) ?: json_get(entries, "default"), true)
                : NULL;
}

/* The Docker CLI knows TLS and SSH, and finds a context's certificates by itself. */
static void carry_to_remote(struct stream *local, UNUSED void *unused)
{
    const char *by_host[] = {"docker", "--host",     settings.docker_host,
                             "system", "dial-stdio", NULL};
    const char *by_context[] = {"docker", "system", "dial-stdio", NULL};
    struct process_spec spec = {.argv = settings.docker_host ? by_host : by_context,
                                .fds = {[STDERR_FILENO] = STDERR_FILENO}};
    struct error err;

    int fd = process_start_connected(&spec, &err);
    if (fd < 0) {
        log_line("%s", err.message);
        return;
    }
    AUTO_STREAM struct stream *remote = stream_from_socket(fd);
    stream_relay(local, remote);
}

static void serve_stand_in(UNUSED void *unused)
{
    net_serve(stand_in.listener, REMOTE_CONNECTIONS_MAX, carry_to_remote, NULL);
}

static int start_stand_in(char **socket, struct error *err)
{
    AUTO_FREE char *path = data_dir_socket_path(STAND_IN_NAME);

    if (stand_in.listener < 0 && (stand_in.listener = net_listen_unix(path, err)) < 0)
        return stand_in.listener;
    if (!stand_in.server.count)
        fiber_start(&stand_in.server, serve_stand_in, NULL);
    *socket = TAKE_PTR(path);
    return 0;
}

int engine_locate(struct engine_address *address, struct error *err)
{
    AUTO_FREE char *host = find_host();
    const char *local = skip_prefix(host, "unix://");
    char *socket = xstrdup(local);

    int r = local ? 0 : start_stand_in(&socket, err);
    if (r < 0)
        return r;
    free(address->host);
    free(address->socket);
    *address = (struct engine_address){TAKE_PTR(host), socket, !local};
    return 0;
}

void engine_forget(struct engine_address *address)
{
    fiber_group_stop(&stand_in.server);
    fd_close(&stand_in.listener);
    free(TAKE_PTR(address->host));
    free(TAKE_PTR(address->socket));
}

int engine_unreachable(const struct engine_address *address, struct error *err)
{
    const char *host = address->host;

    if (address->is_remote)
        return error_set(err, EHOSTDOWN,
                         "the Docker engine at %s does not answer; the owner must make `docker "
                         "version` work, since the Docker CLI is what reaches it",
                         host);
    if (access(address->socket, W_OK) < 0 && errno == EACCES)
        return error_set(err, EHOSTDOWN,
                         "Berth may not use the Docker engine at %s; the owner must join the "
                         "docker group, log in again and run `berth stop`",
                         host);
    return error_set(
        err, EHOSTDOWN,
        "no Docker engine answers at %s; the owner must start Docker, set DOCKER_HOST, "
        "or run `make up` in Berth's checkout",
        host);
}
