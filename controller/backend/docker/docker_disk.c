#include "controller/backend/docker/docker_disk.h"

#include "controller/backend/docker/docker_helper.h"
#include "controller/base/disk.h"

#define LOOK_INTERVAL_MS 50
#define ANSWER_TIMEOUT_MS (60 * 1000)
#define ANSWER_MAX 256

/* A container's root shows the figures of the disk that has the images. */
static const char gauge_script[] = "while read -r _; do stat -f -c '%S %b %a %c %d' /; done";

struct guarded {
    int64_t bytes;
    fiber_work *work;
    void *argument;
    int result;
    struct error err;
};

bool docker_disk_parse(struct slice line, int64_t reserve, struct space *space)
{
    int64_t figures[5];
    struct slice word;

    for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
        if (!slice_split(&line, ' ', &word) || slice_to_int(word, 0, INT64_MAX, &figures[i]) < 0)
            return false;

    struct statfs fs = {.f_frsize = figures[0],
                        .f_blocks = (fsblkcnt_t)figures[1],
                        .f_bavail = (fsblkcnt_t)figures[2],
                        .f_files = (fsfilcnt_t)figures[3],
                        .f_ffree = (fsfilcnt_t)figures[4]};
    *space = space_of(&fs, reserve);
    return true;
}

static int check_room(struct stream *gauge, int64_t bytes, struct error *err)
{
    AUTO_BUF struct buf line = BUF_LIMITED(ANSWER_MAX);
    struct space space;
    SCOPED_TIMEOUT(ANSWER_TIMEOUT_MS);

    int r = stream_write(gauge, slice_of("\n")) ?: stream_read_line(gauge, &line);
    if (r <= 0)
        return error_sys(err, r ?: ECONNRESET, "cannot measure the engine's disk");
    if (!docker_disk_parse(buf_slice(&line), disk_reserve(), &space))
        return error_set(err, EPROTO, "cannot measure the engine's disk: %.*s",
                         SLICE_ARG(buf_slice(&line)));
    return disk_check_space("the Docker engine", &space, bytes, err);
}

static void run_work(void *argument)
{
    struct guarded *guarded = argument;

    guarded->result = guarded->work(guarded->argument, &guarded->err);
}

static bool ends_soon(struct fiber_group *worker)
{
    SCOPED_TIMEOUT(LOOK_INTERVAL_MS);

    return fiber_group_wait(worker, 0) == 0;
}

static int watch(struct stream *gauge, void *context, struct error *err)
{
    struct guarded *guarded = context;
    AUTO_GROUP struct fiber_group worker = {0};

    int r = check_room(gauge, guarded->bytes, err);
    if (r == 0)
        fiber_start(&worker, run_work, guarded);
    while (r == 0 && !ends_soon(&worker))
        r = fiber_status() < 0 ? error_sys(err, fiber_status(), "it was cut short")
                               : check_room(gauge, 0, err);
    if (r == 0 && guarded->result < 0)
        *err = guarded->err;
    return r ?: guarded->result;
}

int docker_disk_guard(int64_t bytes, fiber_work *work, void *argument, struct error *err)
{
    const char *const argv[] = {"sh", "-c", gauge_script};
    AUTO_JSON cJSON *command = cJSON_CreateStringArray(argv, ARRAY_SIZE(argv));
    AUTO_JSON cJSON *host = JSON_OF({"NetworkMode", json_string("none")});
    struct guarded guarded = {.bytes = bytes, .work = work, .argument = argument};
    const struct docker_helper gauge = {
        .command = command, .host = host, .converse = watch, .context = &guarded};

    return disk_reserve() == 0 ? work(argument, err) : docker_run_once(&gauge, err);
}
