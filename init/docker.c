#include "init/docker.h"

#include "init/keeper.h"
#include "init/listener.h"
#include "init/process.h"
#include "init/refusal.h"
#include "init/unit.h"
#include "lib/base/fs.h"
#include "lib/base/log.h"
#include "lib/base/utf8.h"
#include "lib/protocol/control.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#define BACKOFF_MAX_MS 5000

/* After a failure, clients are refused for this long. The next one then causes another try. */
#define REFUSAL_MS 1000

/*
 * How often to try again unasked: when there are containers that should be running, or when the
 * failure was slow, as dockerd's own time limits are on a busy machine.
 */
#define UNASKED_TRIES_MAX 3
#define SLOW_FAILURE_MS 10000

static void on_client(struct watch *watch);
static void on_report(struct watch *watch);

static struct {
    enum control_state state;
    char reason[CONTROL_TEXT_MAX];
    bool is_news;
    bool only_checking, winding_down;
    int unasked_tries;
    int64_t refuse_until_ms;
    struct watch listener, report;
    struct buf last_words;
} docker = {
    .state = CONTROL_ABSENT,
    .reason = "berth-init runs Docker only as PID 1, or when it is given no command",
    .listener = {.fd = -1, .ready = on_client},
    .report = {.fd = -1, .ready = on_report},
    .last_words = {.max = CONTROL_TEXT_MAX - 1},
};

static void set_state(enum control_state state, const char *reason)
{
    struct slice text = utf8_trim_end(slice_head(slice_of(reason), sizeof(docker.reason) - 1));
    bool clients_are_ours = state != CONTROL_STARTING && state != CONTROL_RUNNING;

    docker.state = state;
    docker.is_news = true;
    slice_copy(text, docker.reason, sizeof(docker.reason));
    utf8_mask_controls(docker.reason, strlen(docker.reason), "");
    if (docker.listener.fd >= 0)
        loop_watch(&docker.listener, clients_are_ours ? POLLIN : 0);
}

/* Asked anew for each client, since Docker may have been installed meanwhile. */
static const char *why_absent(void)
{
    char path[PATH_MAX];

    if (streq(getenv("BERTH_PROFILE"), "hardened"))
        return "the hardened profile has no Docker; use a workspace with the workstation profile";
    if (!process_find_program("dockerd", path))
        return "this image has no dockerd; install Docker Engine in it, or use Berth's own image";
    if (geteuid() != 0)
        return "Docker needs root, and this workstation runs as another user";
    return NULL;
}

static bool has_containers(void)
{
    AUTO(closedir) DIR *folder = opendir(CONTROL_DOCKER_DATA "/containers");
    struct dirent *entry = NULL;

    while (folder && (entry = readdir(folder)) && entry->d_name[0] == '.')
        continue;
    return entry;
}

static bool read_report(void)
{
    char bytes[CONTROL_TEXT_MAX];

    ssize_t len = docker.report.fd < 0 ? -1 : read(docker.report.fd, bytes, sizeof(bytes));
    if (len == 0)
        loop_close(&docker.report);
    if (len <= 0)
        return false;

    struct slice text = SLICE(bytes, (size_t)len);
    if (!docker.last_words.len && slice_eat(&text, KEEPER_READY)) {
        struct slice note = SLICE_NONE;
        char reason[CONTROL_TEXT_MAX] = "";

        slice_split(&text, '\0', &note);
        slice_copy(note, reason, sizeof(reason));
        docker.unasked_tries = 0;
        if (docker.state == CONTROL_STARTING)
            set_state(CONTROL_RUNNING, reason);
    }
    buf_append(&docker.last_words, slice_head(text, buf_room(&docker.last_words)));
    return true;
}

static void on_report(UNUSED struct watch *watch)
{
    read_report();
}

static pid_t start(UNUSED struct unit *unit)
{
    int ends[2];

    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    docker.report.fd = ends[0];
    loop_watch(&docker.report, POLLIN);

    pid_t pid = keeper_fork(docker.listener.fd, ends[1], docker.only_checking);
    close(ends[1]);
    return pid;
}

static void choose_next_state(struct unit *unit, const char *reason)
{
    bool was_checking = TAKE_VALUE(docker.only_checking, false);
    bool was_slow = !was_checking && now_ms() - unit->started_ms >= SLOW_FAILURE_MS;

    if (was_checking && docker.state == CONTROL_STARTING) {
        unit_start(unit);
    } else if (was_checking && unit->wait_status == 0) {
        set_state(CONTROL_IDLE, "");
    } else if (docker.state == CONTROL_RUNNING ||
               ((was_slow || has_containers()) && docker.unasked_tries++ < UNASKED_TRIES_MAX)) {
        log_line("%s; starting it again", reason);
        set_state(CONTROL_STARTING, reason);
        unit_restart(unit);
    } else {
        set_state(CONTROL_FAILED, reason);
        docker.refuse_until_ms = now_ms() + REFUSAL_MS;
    }
}

static void ended(struct unit *unit)
{
    char reason[CONTROL_TEXT_MAX];

    while (read_report())
        continue;
    loop_close(&docker.report);
    if (!docker.last_words.len ||
        !slice_copy(buf_slice(&docker.last_words), reason, sizeof(reason)))
        snprintf(reason, sizeof(reason), "dockerd's keeper %s",
                 control_describe_end(unit->wait_status));
    buf_free(&docker.last_words);

    if (docker.winding_down)
        set_state(CONTROL_FAILED, "the workstation is shutting down");
    else
        choose_next_state(unit, reason);
}

/* Containers and their shims are in groups of their own, and are left for the next dockerd. */
static const struct unit_type keeper_type = {
    .start = start,
    .signal_others = unit_signal_group,
    .ended = ended,
    .backoff_max_ms = BACKOFF_MAX_MS,
};

static struct unit keeper = {.type = &keeper_type};

static void on_client(struct watch *watch)
{
    const char *absence = why_absent();

    if (absence)
        set_state(CONTROL_ABSENT, absence);
    if (absence || docker.winding_down || now_ms() < docker.refuse_until_ms) {
        refusal_accept(watch->fd, docker.reason);
        return;
    }
    set_state(CONTROL_STARTING, "");
    if (keeper.phase == UNIT_DOWN)
        unit_start(&keeper);
}

void docker_listen(void)
{
    const char *absence = why_absent();
    struct error err;

    /* Some images lack the usual link from /var/run to /run. */
    if (access("/var/run", F_OK) < 0 && fs_mkdirs("/var", 0755, &err) == 0 &&
        symlink("../run", "/var/run") < 0)
        log_line("cannot link /var/run to /run: %s", strerror(errno));
    docker.listener.fd = listener_open(CONTROL_DOCKER_SOCKET, 0660, &err);
    if (absence)
        set_state(CONTROL_ABSENT, absence);
    else if (docker.listener.fd < 0)
        set_state(CONTROL_FAILED, err.message);
    else
        set_state(CONTROL_IDLE, "");
}

void docker_boot(void)
{
    if (docker.state != CONTROL_IDLE)
        return;
    docker.only_checking = !has_containers();
    if (!docker.only_checking)
        set_state(CONTROL_STARTING, "");
    unit_start(&keeper);
}

bool docker_wind_down(int64_t grace_ms)
{
    if (!docker.winding_down) {
        docker.winding_down = true;
        if (keeper.phase == UNIT_DOWN)
            set_state(CONTROL_FAILED, "the workstation is shutting down");
        unit_stop(&keeper, grace_ms);
    }
    return keeper.phase == UNIT_DOWN;
}

int docker_report(int socket)
{
    if (!docker.is_news)
        return 0;

    struct control_message message = control_message(CONTROL_DOCKER, NULL, docker.reason);
    message.state = docker.state;
    int r = control_send(socket, &message, -1);
    docker.is_news = r < 0;
    return r;
}

void docker_report_again(void)
{
    docker.is_news = true;
}
