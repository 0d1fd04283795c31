/* `berth serve`: the one process that holds state. */
#include "controller/audit/journal.h"
#include "controller/auth/grant.h"
#include "controller/backend/docker/engine.h"
#include "controller/base/background.h"
#include "controller/base/data_dir.h"
#include "controller/base/database.h"
#include "controller/base/environment.h"
#include "controller/base/secrets.h"
#include "controller/base/settings.h"
#include "controller/serve/host_job.h"
#include "controller/serve/http_server.h"
#include "controller/serve/server.h"
#include "controller/serve/tools.h"
#include "controller/workspace/reconcile.h"
#include "lib/base/log.h"
#include "lib/base/temporary.h"
#include "lib/io/net.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

#define PRIVATE_CONNECTIONS_MAX 1024

static int http_socket = -1, private_socket = -1;
static struct fiber_group listeners;

static void serve_private_socket(UNUSED void *unused)
{
    net_serve(private_socket, PRIVATE_CONNECTIONS_MAX, server_serve_private, NULL);
}

static int start(struct error *err)
{
    AUTO_FREE char *notes = settings_data_path("temporary");

    temporary_start(notes);
    int r = tools_check_settings(err) ?: database_open(err) ?: journal_open(err) ?: grants_load(err);

    /* The port is taken before the features start, and served only after. */
    http_socket = r ?: secrets_load(err) ?: workspaces_load(err) ?: http_server_open(err);
    if (http_socket < 0)
        return http_socket;
    private_socket = FEATURES_ASK(start, err) ?: data_dir_listen(err);
    if (private_socket < 0)
        return private_socket;
    fiber_start(&listeners, http_server_serve, &http_socket);
    fiber_start(&listeners, serve_private_socket, NULL);
    background_start(reconcile_runtimes, NULL);
    background_start(settings_follow, NULL);
    return 0;
}

/* Each step is harmless for a part that never started. */
static void stop(void)
{
    fiber_group_stop(&listeners);
    fd_close(&private_socket);
    fd_close(&http_socket);
    FEATURES_TELL(stopping);
    background_stop();
    workspaces_unload();
    background_stop(); /* what the links started meanwhile */
    host_jobs_forget();
    FEATURES_TELL(stop);
    secrets_unload();
    grants_unload();
    journal_close();
    database_close();
    engine_close();
    http_client_close();
}

static void report_start(const struct cli *cli, int result, const struct error *err)
{
    struct error full;

    if (cli_option(cli, "detached")) {
        dprintf(DAEMON_READY_FD, "%s\n", result < 0 ? err->message : "");
        close(DAEMON_READY_FD);
    }
    if (result == 0) {
        AUTO_FREE char *url = http_server_url();
        log_line("serving %s from %s; `berth status` shows the token", url, settings.data_dir);
    }
    if (result == 0 && data_dir_check_room(&full) < 0)
        log_line("%s", full.message);
}

/* Whoever started it may have lowered these for a program of another kind. */
static void raise_limits(void)
{
    static const int resources[] = {RLIMIT_NOFILE, RLIMIT_NPROC, RLIMIT_FSIZE,
                                    RLIMIT_CPU,    RLIMIT_AS,    RLIMIT_DATA};
    struct rlimit limit;

    for (size_t i = 0; i < ARRAY_SIZE(resources); i++) {
        if (getrlimit(resources[i], &limit) == 0) {
            limit.rlim_cur = limit.rlim_max;
            setrlimit(resources[i], &limit);
        }
    }
}

/* Whether an MCP client or systemd started it, and not the owner's shell. */
static bool is_unattended(const struct cli *cli)
{
    AUTO_FREE char *pid = xasprintf("%d", getpid());

    return cli_option(cli, "unattended") || streq(getenv("SYSTEMD_EXEC_PID"), pid);
}

static int set_up_environment(const struct cli *cli, struct error *err)
{
    AUTO_JSON cJSON *given = environment_describe();

    environment_take_proxy(settings.from_file);
    if (!is_unattended(cli)) {
        environment_remember(given);
        return 0;
    }
    environment_recall();
    return settings.docker_host || !getenv("DOCKER_HOST") ? 0 : settings_load(cli, err);
}

static void await_signal(UNUSED void *unused)
{
    fiber_wait_signal((const int[]){SIGTERM, SIGINT, SIGHUP, 0});
}

static int run_serve(const struct cli *cli, struct error *err)
{
    AUTO_GROUP struct fiber_group signals = {0};

    fiber_start(&signals, await_signal, NULL); /* first, so that an early stop is an orderly one */
    raise_limits();
    AUTO_CLOSE int lock = settings_load(cli, err) ?: data_dir_prepare(err) ?: data_dir_lock_daemon(err);
    int r = MIN(lock, 0) ?: set_up_environment(cli, err) ?: start(err);
    report_start(cli, r, err);

    if (r == 0)
        fiber_group_wait(&signals, 0);
    stop();
    return r;
}

const struct cli_verb daemon_serve_verb = {
    .name = "serve",
    .summary = "Run the controller in the foreground.\n"
               "Other commands start it in the background when it is not running.",
    .example = "berth serve --port 18788",
    .options = CLI_OPTIONS({.name = "detached"}, {.name = "unattended"}),
    .run = run_serve,
};
