/*
 * `berth-agent keep-docker FACT=VALUE...`, which only init runs: dockerd's parent, for as long as
 * there is a dockerd. It writes the configuration, keeps the log, relays DNS and brings containers
 * back. Being a process of its own, it does all that whether or not the agent is up.
 */
#include "agent/system/system.h"

#include "agent/system/docker_config.h"
#include "agent/system/docker_layers.h"
#include "agent/system/docker_resume.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/base/utf8.h"
#include "lib/dns/relay.h"
#include "lib/io/stream.h"
#include "lib/linux/resolver.h"
#include "lib/protocol/control.h"

#include <arpa/inet.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define SYSTEM_CONFIG "/etc/docker/daemon.json"
#define HOME_CONFIG ".config/docker/daemon.json"
#define MERGED_CONFIG CONTROL_RUN_FOLDER "/daemon.json"
#define CONFIG_MAX MIB
#define PLAIN_TEXT_MAX 768
#define LAST_OUTPUT_MS 250
#define NETWORK_DEFAULTS_SINCE 24 /* the Docker version that added "default-network-opts" */
#define ETHERNET_MTU 1500

/* The log is in memory. When it is full it replaces the one older file. */
#define DOCKER_LOG_FILE "/run/berth/dockerd.log"
#define LOG_FILE_MAX ((off_t)(512 * KIB))
#define LOG_LINE_MAX (16 * KIB)

DEFINE_AUTO(struct event *, event_free)

struct keeper {
    cJSON *config;
    const char *data_root;
    pid_t dockerd;
    struct stream *output;
    struct buf plain_text;
    bool stop_wanted;
    struct waitq signalled;
};

static void keeper_release(struct keeper *keeper)
{
    cJSON_Delete(keeper->config);
    stream_close(keeper->output);
    buf_free(&keeper->plain_text);
}

static int overlay_file(cJSON *config, const char *path, struct error *err)
{
    AUTO_BUF struct buf text = BUF_LIMITED(CONFIG_MAX);

    int r = fs_read_optional(path, &text, err);
    if (r < 0)
        return r;
    r = docker_config_overlay(config, buf_slice(&text), err);
    return r < 0 ? error_wrap(err, r, "Docker cannot start until %s is mended", path) : 0;
}

static int read_user_config(cJSON *config, char *const facts[], struct error *err)
{
    const char *home = getenv("HOME"), *no_iptables = assigned_value(facts, "no-iptables");
    AUTO_FREE char *home_config = xasprintf("%s/" HOME_CONFIG, home ? home : "");

    int r = overlay_file(config, home_config, err);
    if (r < 0 || (r = overlay_file(config, SYSTEM_CONFIG, err)) < 0)
        return r;
    if (no_iptables && json_get_bool(config, "iptables", true))
        return error_set(err, ENOTSUP, "Docker cannot start: %s", no_iptables);
    return 0;
}

static int64_t dockerd_major_version(void)
{
    FILE *answer = popen("dockerd --version", "re"); /* NOLINT(cert-env33-c): a fixed command */
    char line[128] = "";
    struct slice rest, major;
    int64_t version = 0;

    if (!answer)
        return 0;
    rest = slice_of(fgets(line, sizeof(line), answer));
    if (slice_eat(&rest, "Docker version ") && slice_split(&rest, '.', &major))
        slice_to_int(major, 0, INT32_MAX, &version);
    pclose(answer);
    return version;
}

static void complete_config(cJSON *config, char *const facts[])
{
    const char *block = assigned_value(facts, "block");
    struct docker_facts known = {
        .cgroup_parent = assigned_value(facts, "cgroup"),
        .storage_driver = getenv("INNER_DOCKER_STORAGE_DRIVER"),
    };

    slice_to_int(slice_of(assigned_value(facts, "mtu")), 1, INT32_MAX, &known.mtu);
    if (block)
        inet_pton(AF_INET, block, &known.block);

    /* Asking takes time, so it is done only when the answer matters. */
    if (known.mtu < ETHERNET_MTU || json_get(config, "mtu"))
        known.sets_network_defaults = dockerd_major_version() >= NETWORK_DEFAULTS_SINCE;
    docker_config_complete(config, &known);
}

/* For one on loopback, dockerd would give containers public servers, which know no private name. */
static void lend_resolver(cJSON *config, struct fiber_group *helpers)
{
    struct in_addr bridge;
    struct error err;

    if (json_get(config, "dns") || !dns_relay_is_needed() ||
        !docker_config_bridge_address(config, &bridge))
        return;

    /* If the port is taken, it is by a resolver of the user's, which will do as well. */
    if (dns_relay_start(helpers, bridge, RESOLVER_PORT, NULL, &err) < 0)
        log_line("%s", err.message);
    json_append_string(cJSON_AddArrayToObject(config, "dns"), inet_ntoa(bridge));
}

static _Noreturn void become_dockerd(int output)
{
    char pid[sizeof("2147483647")];

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_DFL);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    closefrom(KEEPER_LISTEN_FD + 1);

    /* systemd's way to pass a socket, which is what "fd://" expects. */
    snprintf(pid, sizeof(pid), "%d", getpid());
    setenv("LISTEN_PID", pid, true);
    setenv("LISTEN_FDS", "1", true);
    execlp("dockerd", "dockerd", "--config-file", MERGED_CONFIG, NULL);
    perror("cannot run dockerd");
    _exit(EXIT_FAILURE);
}

static int start_dockerd(struct keeper *keeper, struct error *err)
{
    AUTO_BUF struct buf text = {0};
    int ends[2];

    json_print(&text, keeper->config);
    int r = fs_replace(MERGED_CONFIG, buf_slice(&text), 0600, err);
    if (r < 0)
        return r;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start dockerd");
    AUTO_CLOSE int output = ends[1];
    keeper->output = stream_from_fds(ends[0], -1);

    keeper->dockerd = fork();
    if (keeper->dockerd == 0)
        become_dockerd(output);
    return keeper->dockerd < 0 ? error_errno(err, "cannot start dockerd") : 0;
}

static void append_to_log(int *file, struct slice line)
{
    if (*file >= 0 && lseek(*file, 0, SEEK_END) >= LOG_FILE_MAX) {
        rename(DOCKER_LOG_FILE, DOCKER_LOG_FILE ".old");
        fd_close(file);
    }
    if (*file < 0)
        *file = open(DOCKER_LOG_FILE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0640);
    fd_write_all(*file, line);
    fd_write_all(*file, slice_of("\n"));
}

/* dockerd's log lines are structured and its last words are not: those also go to `plain_text`. */
static void record_output(void *argument)
{
    struct keeper *keeper = argument;
    struct buf *plain_text = &keeper->plain_text;
    AUTO_BUF struct buf line = BUF_LIMITED(LOG_LINE_MAX);
    AUTO_CLOSE int file = -1;
    int r;

    while ((r = stream_read_line(keeper->output, &line)) > 0 || r == -EMSGSIZE) {
        struct slice text = slice_trim(buf_slice(&line));

        append_to_log(&file, buf_slice(&line));
        if (!text.len || slice_starts_with(text, "time=") || slice_starts_with(text, "{"))
            continue;
        if (plain_text->len && buf_room(plain_text))
            buf_putc(plain_text, ' ');
        buf_append(plain_text, slice_head(text, buf_room(plain_text)));
    }
}

static void finish_starting(void *argument)
{
    struct keeper *keeper = argument;
    AUTO_BUF struct buf failures = {0};
    struct error err;

    if (docker_resume_await(&err) < 0)
        return;
    if (docker_resume_start(keeper->data_root, &failures, &err) < 0)
        log_line("%s", err.message);
    buf_clear(&keeper->plain_text);

    struct slice note = utf8_trim_end(slice_head(buf_slice(&failures), PLAIN_TEXT_MAX));
    AUTO_FREE char *report = xasprintf(KEEPER_READY "%.*s", SLICE_ARG(note));
    fd_write_all(KEEPER_REPORT_FD, SLICE(report, strlen(report) + 1));
}

static void note_running_containers(const struct keeper *keeper)
{
    struct error err;

    if (docker_resume_note(keeper->data_root, &err) < 0)
        log_line("running containers may not come back: %s", err.message);
}

static void on_signal(evutil_socket_t number, UNUSED short what, void *argument)
{
    struct keeper *keeper = argument;

    keeper->stop_wanted |= number == SIGTERM;
    fiber_wake(&keeper->signalled);
}

static struct event *catch_signal(struct keeper *keeper, int number)
{
    struct event *event = evsignal_new(fiber_event_base(), number, on_signal, keeper);

    if (event)
        event_add(event, NULL);
    return event;
}

/* Passes on a request to stop, and returns dockerd's wait status. */
static int await_end(struct keeper *keeper)
{
    AUTO(event_free) UNUSED struct event *child_ended = catch_signal(keeper, SIGCHLD);
    AUTO(event_free) UNUSED struct event *terminated = catch_signal(keeper, SIGTERM);
    AUTO_GROUP struct fiber_group starting = {0};
    int wait_status = 0;

    fiber_start(&starting, finish_starting, keeper);
    while (waitpid(keeper->dockerd, &wait_status, WNOHANG) == 0 &&
           fiber_wait(&keeper->signalled) == 0) {
        if (!TAKE_VALUE(keeper->stop_wanted, false))
            continue;
        fiber_group_cancel(&starting);
        note_running_containers(keeper);
        kill(keeper->dockerd, SIGTERM);
    }
    return wait_status;
}

/* Returns only once there is no dockerd, and says why. */
static int keep(struct keeper *keeper, struct error *err)
{
    AUTO_GROUP struct fiber_group helpers = {0}, logging = {0};

    note_running_containers(keeper);
    lend_resolver(keeper->config, &helpers);
    int r = start_dockerd(keeper, err);
    if (r < 0)
        return r;
    fiber_start(&logging, record_output, keeper);
    int wait_status = await_end(keeper);

    /* A child of dockerd's may hold the pipe for longer. */
    SCOPED_TIMEOUT(LAST_OUTPUT_MS);
    fiber_group_wait(&logging, 0);
    const char *last_words = WIFEXITED(wait_status) ? buf_string(&keeper->plain_text) : NULL;
    return error_set(err, EIO, "dockerd %s (its log is " DOCKER_LOG_FILE ")%s%s",
                     control_describe_end(wait_status), last_words && *last_words ? ": " : "",
                     last_words ? last_words : "");
}

static int run(const struct cli *cli, struct error *err)
{
    char *const *facts = cli->operands;
    CLEANUP(keeper_release)
    struct keeper keeper = {
        .config = cJSON_CreateObject(),
        .plain_text = BUF_LIMITED(PLAIN_TEXT_MAX),
    };
    int listening = 0;

    if (getsockopt(KEEPER_LISTEN_FD, SOL_SOCKET, SO_ACCEPTCONN, &listening,
                   &(socklen_t){sizeof(listening)}) < 0 ||
        !listening)
        return error_set(err, CLI_EUSAGE,
                         "only berth-init runs this; any docker command starts Docker");
    if (read_user_config(keeper.config, facts, err) == 0) {
        if (assigned_value(facts, "check"))
            return EXIT_SUCCESS;
        complete_config(keeper.config, facts);
        keeper.data_root = json_get_string(keeper.config, "data-root") ?: CONTROL_DOCKER_DATA;
        if (docker_layers_prepare(keeper.data_root, assigned_value(facts, "boundary"), err) == 0)
            keep(&keeper, err);
    }
    fd_write_all(KEEPER_REPORT_FD, slice_of(err->message));
    return EXIT_FAILURE;
}

const struct cli_verb keeper_verb = {
    .name = KEEPER_VERB,
    .operands = "[FACT=VALUE...]",
    .summary = "Configure and run dockerd. Init runs this.",
    .example = "berth-agent " KEEPER_VERB " mtu=1500 block=172.30.0.0",
    .run = run,
};
