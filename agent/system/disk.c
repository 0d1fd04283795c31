#include "agent/system/disk.h"

#include "lib/base/fs.h"
#include "lib/base/units.h"
#include "lib/io/fiber.h"
#include "lib/protocol/disk.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/statvfs.h>

#define ROOM_WAIT_MS 3000
#define STATUS_WAIT_MS 300
#define ANSWER_PAUSE_MAX_MS 20

/* A quota refuses a write before the watcher has noticed. */
#define QUOTA_NEAR ((int64_t)(2 * MIB))

static bool read_state(struct disk_state *state)
{
    static int file = -1;
    static bool has_looked;

    if (!TAKE_VALUE(has_looked, true))
        file = open(DISK_FOLDER "/" DISK_STATE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return file >= 0 && pread(file, state, sizeof(*state), 0) == sizeof(*state);
}

/* Gives up with the figures that there are. */
static bool read_fresh_state(struct disk_state *state, int64_t timeout_ms)
{
    AUTO_CLOSE int ask = open(DISK_FOLDER "/" DISK_ASK, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    int64_t asked = now_us();
    SCOPED_TIMEOUT(timeout_ms);

    bool waits = ask >= 0 && write(ask, "", 1) == 1;
    for (int64_t pause = 1; read_state(state); pause = MIN(pause + 1, ANSWER_PAUSE_MAX_MS))
        if (!waits || state->answered_to >= asked || fiber_sleep(pause) < 0)
            return true;
    return false;
}

void disk_note_work(void)
{
    static int64_t noted_ms;

    if (noted_ms && now_ms() - noted_ms < DISK_WORK_SIGNAL_GAP_MS)
        return;
    noted_ms = now_ms();
    if (getenv(DISK_VARIABLE) && getppid() == 1)
        kill(1, DISK_WORK_SIGNAL);
}

void disk_await_room(void)
{
    struct disk_state state;

    disk_note_work();
    if (read_state(&state) && state.is_full)
        read_fresh_state(&state, ROOM_WAIT_MS);
}

static char *name_bound(const struct disk_state *state)
{
    char first[UNITS_TEXT_SIZE], second[UNITS_TEXT_SIZE];

    if (state->bound == DISK_BOUND_LIMIT)
        return xasprintf("it uses %s, and its limit is %s (BERTH_DISK)",
                         units_format_size(MAX(state->used, 0), first),
                         units_format_size(state->limit, second));
    return xasprintf("the host's disk has %s free, or that share of its inodes, and Berth keeps %s "
                     "free (BERTH_DISK_RESERVE)",
                     units_format_size(state->host_free, first),
                     units_format_size(state->reserve, second));
}

static char *put_in_words(const struct disk_state *state)
{
    AUTO_FREE char *bound = name_bound(state);
    char room[UNITS_TEXT_SIZE];
    AUTO_FREE char *how = state->is_full ? xasprintf("is out of disk space, so writes fail")
                                         : xasprintf("has room for only %s more on the disk",
                                                     units_format_size(state->room, room));

    return xasprintf("The workspace %s: %s. Delete files (`rm` and `docker system prune` still "
                     "work), or ask the owner %s.",
                     how, bound,
                     state->bound == DISK_BOUND_LIMIT ? "for a higher limit"
                                                      : "to make room on the host");
}

static bool has_met_quota(struct disk_state *state)
{
    struct statvfs fs;

    if (!state->has_quota || state->is_full || statvfs("/workspace", &fs) < 0 ||
        ((int64_t)(fs.f_bavail * fs.f_frsize) > QUOTA_NEAR && fs.f_favail > 0))
        return false;
    state->is_full = true;
    state->used = state->limit;
    return true;
}

enum disk_trouble disk_trouble(int64_t since_ms, char **words)
{
    struct disk_state state;

    if (!read_state(&state))
        return DISK_HAS_ROOM;
    bool has_refused = has_met_quota(&state) || state.refused_at / 1000 >= since_ms;
    if (!has_refused && !state.is_full)
        return DISK_HAS_ROOM;
    *words = put_in_words(&state);
    return has_refused ? DISK_HAS_REFUSED : DISK_IS_FULL;
}

char *disk_explain(int error)
{
    char *words = NULL;

    if (error == -EFBIG || error == -ENOSPC || error == -EDQUOT)
        disk_trouble(now_ms(), &words);
    return words;
}

/* Go and Node begin them with a small letter. */
bool disk_is_blamed(struct slice output)
{
    static const char *const endings[] = {"ile too large", "ile size limit exceeded",
                                          "o space left on device", "isk quota exceeded"};

    for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
        if (slice_contains(output, endings[i]))
            return true;
    return false;
}

static void describe_unwatched(cJSON *status)
{
    struct statvfs fs;

    if (statvfs("/workspace", &fs) < 0 && statvfs(".", &fs) < 0)
        return;
    cJSON *disk = cJSON_AddObjectToObject(status, "disk");
    json_set_int(disk, "freeBytes", (int64_t)(fs.f_bavail * fs.f_frsize));
    json_set_int(disk, "totalBytes", (int64_t)(fs.f_blocks * fs.f_frsize));
}

char *disk_describe(cJSON *status)
{
    struct disk_state state;

    if (!read_fresh_state(&state, STATUS_WAIT_MS)) {
        describe_unwatched(status);
        return NULL;
    }

    cJSON *disk = cJSON_AddObjectToObject(status, "disk");
    json_set_int(disk, "freeBytes", state.room);
    json_set_int(disk, "totalBytes", MIN(state.limit ?: INT64_MAX, state.host_size));
    if (state.used >= 0)
        json_set_int(disk, "usedBytes", state.used);
    if (state.limit) {
        json_set_int(disk, "limitBytes", state.limit);
        json_set_string(disk, "limitedBy", state.has_quota ? "quota" : "watching");
    }
    return state.is_full || state.host_free < state.reserve ? put_in_words(&state) : NULL;
}
