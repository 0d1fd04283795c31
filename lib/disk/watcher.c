#include "lib/disk/watcher.h"

#include "lib/base/log.h"
#include "lib/disk/alarm.h"
#include "lib/disk/calls.h"
#include "lib/disk/rules.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

/* The next look comes before a writer of this speed could use up the margin. */
#define FASTEST_BYTES_PER_MS ((int64_t)(4 * MIB))
#define PAUSE_MIN_MS 5
#define PAUSE_MAX_MS 2000
#define PAUSE_FULL_MS 20
#define PAUSE_FULL_AND_QUIET_MS 250
#define QUIET_MS (2 * DISK_WORK_SIGNAL_GAP_MS)

/* These keep asking the processes, and walking, to about a tenth of the time each. */
#define CENSUS_GAP_US_PER_PROCESS 200
#define WALK_REST_FACTOR 9
#define URGENT_REST_FACTOR 2 /* when the whole margin may be gone */

#define FIRST_WALK_WAIT_MS 10000
#define QUICK_WALK_MS 50
#define CURIOSITY_REST_FACTOR 100 /* for a longer walk that only a status wants */
#define UNSEEN_MIN ((int64_t)(64 * KIB))

#define ALLOCATION_WAIT_MS 2000 /* for a walk, before a fallocate is refused */
#define PROMISE_MS 1000         /* within which one that was allowed shows on the disk */

static struct watcher_setup setup;
static struct meter meter;
static struct rules rules;
static struct disk_state state;
static DIR *proc;
static int state_file, asks, alarms;
static int64_t note; /* the size of setup.strikes */

static struct census census;
static struct buf samples; /* from the last verdict */
static int64_t census_us, busy_ms, asked_us;
static bool has_tried_to_sleep;

/* The fallocate that waits for a walk, and those that were allowed a moment ago. */
static struct held_call held;
static int64_t held_since_us, promised, promised_lately, promised_ms, aged_ms;

static void publish(void)
{
    state.used = meter.is_measured ? meter.used : -1;
    state.reserve = meter.space.reserve;
    state.host_size = meter.space.size;
    state.host_free = meter.space.free;
    state.room = rules.is_full ? 0 : rules.room;
    state.bound = rules.bound;
    state.is_full = rules.is_full;
    state.answered_to = MAX(state.answered_to, meter.walked_from_us);
    if (lseek(state_file, 0, SEEK_SET) == 0)
        fd_write_all(state_file, SLICE(&state, sizeof(state)));
}

/* The agent must find the reason there by the time that a job has failed. */
static void publish_refusal(void)
{
    state.refused_at = now_us();
    publish();
}

static void keep_note(void)
{
    int64_t next = rules_note(&rules, meter.used, &meter.space);

    if (setup.strikes >= 0 && TAKE_VALUE(note, next) != next && ftruncate(setup.strikes, next) < 0)
        log_line("cannot note how full the workspace is: %s", strerror(errno));
}

static void carry_out(enum verdict verdict)
{
    if (rules.is_full)
        publish_refusal();
    processes_limit(proc, rules_writes(&rules));
    if (verdict == VERDICT_STRIKE)
        processes_kill_busy(proc, buf_slice(&samples));
    if (rules.is_full)
        processes_sample(proc, &samples);
    if (setup.set_quota && verdict != VERDICT_STRIKE)
        setup.set_quota(rules.is_full);
}

/* Returns whether it is time to ask the processes anything. */
static bool take_census(void)
{
    if (now_us() - census_us < census.count * CENSUS_GAP_US_PER_PROCESS)
        return false;

    int64_t before = census.cpu_ns;
    census = processes_count(proc);
    census_us = now_us();
    if (census.cpu_ns != before) {
        busy_ms = now_ms();
        has_tried_to_sleep = false;
    }
    return true;
}

static bool has_rested(int64_t factor)
{
    return now_ms() - meter.walk_ended_ms >= meter.walk_took_ms * factor;
}

static bool rules_need_walk(void)
{
    int64_t margin = rules_margin(&rules, meter.used, &meter.space);

    if (!rules.limit && !rules.is_near_reserve)
        return false;
    if (!meter.is_measured && rules.limit)
        return true;
    if (busy_ms < meter.walked_from_us / 1000 ||
        !has_rested(meter.unseen > margin ? URGENT_REST_FACTOR : WALK_REST_FACTOR))
        return false;
    return rules.is_full ? meter.has_changed : meter.unseen >= MAX(margin / 2, UNSEEN_MIN);
}

/* Whoever has just deleted something is waiting for the room. A status can take older figures. */
static void serve_askers(void)
{
    bool is_urgent = rules.is_full || held_since_us;
    bool is_cheap = meter.walk_took_ms <= QUICK_WALK_MS;

    if (asked_us <= MAX(state.answered_to, meter.walked_from_us) || meter.walker.is_busy)
        return;
    if (!meter.has_changed || !(is_urgent || is_cheap || has_rested(CURIOSITY_REST_FACTOR)))
        state.answered_to = asked_us;
    else
        meter_begin_walk(&meter);
}

static void end_walk(int timeout_ms)
{
    int64_t correction;

    if (!meter_end_walk(&meter, timeout_ms, &correction))
        return;
    rules_correct(&rules, correction, meter.walked_from_us);
    malloc_trim(0);
}

static enum verdict look(void)
{
    int64_t level = meter.space.level;
    bool is_thorough = take_census(), was_near_reserve = rules.is_near_reserve;

    meter_read(&meter, is_thorough);
    end_walk(0);
    promised -= MIN(promised, MAX(level - meter.space.level, 0));

    enum verdict verdict = rules_judge(&rules, meter.used, &meter.space);
    if (verdict != VERDICT_NO_CHANGE)
        carry_out(verdict);
    else if (rules.is_full && is_thorough)
        processes_limit(proc, rules_writes(&rules));

    /* Only what it does near the reserve counts for that. */
    if (!was_near_reserve && (rules.is_near_reserve || !rules.limit))
        meter_settle(&meter);
    if (rules_need_walk())
        meter_begin_walk(&meter);
    serve_askers();
    keep_note();
    publish();
    return verdict;
}

/* It may have been preceded by a deletion, so it is refused only on fresh figures. */
static void decide_on_allocation(int listener)
{
    /* One in memory, or of what was allocated already, never shows on the disk. So each expires. */
    if (now_ms() - MIN(aged_ms, promised_ms) > PROMISE_MS) {
        promised = now_ms() - promised_ms > PROMISE_MS ? 0 : MIN(promised, promised_lately);
        promised_lately = 0;
        aged_ms = now_ms();
    }

    bool fits = !rules.is_full && held.bytes <= rules.room - promised;
    if (!fits && state.answered_to < held_since_us &&
        now_us() - held_since_us < ALLOCATION_WAIT_MS * 1000) {
        asked_us = MAX(asked_us, held_since_us);
        return;
    }
    if (!fits && !rules.is_full && held.bytes <= rules.room)
        return; /* until those promises are kept, or expire */
    if (fits) {
        promised += held.bytes;
        promised_lately += held.bytes;
        promised_ms = now_ms();
        meter_add_allocation(&meter, held.bytes);
    } else {
        publish_refusal();
    }
    calls_answer(listener, &held, fits);
    held_since_us = 0;
}

static void receive_call(int listener)
{
    if (!calls_receive(listener, &held))
        return;
    if (held.allocates)
        held_since_us = now_us();
    else
        calls_answer(listener, &held, !rules.is_full);
}

static int pause_ms(void)
{
    if (held_since_us || asked_us > state.answered_to || now_ms() - promised_ms < PAUSE_FULL_MS)
        return PAUSE_MIN_MS;
    if (rules.is_full)
        return now_ms() - busy_ms < QUIET_MS ? PAUSE_FULL_MS : PAUSE_FULL_AND_QUIET_MS;
    return (int)MAX(MIN(rules.room / FASTEST_BYTES_PER_MS, PAUSE_MAX_MS), PAUSE_MIN_MS);
}

static bool drain(int fd)
{
    struct signalfd_siginfo unread[8];

    return read(fd, unread, sizeof(unread)) > 0;
}

/* What ran before its alarm was set shows in the second census. */
static bool set_alarm(void)
{
    if (now_ms() - busy_ms < QUIET_MS || meter.walker.is_busy || held_since_us ||
        asked_us > state.answered_to || now_ms() < rules.docker_paused_until_ms + QUIET_MS ||
        TAKE_VALUE(has_tried_to_sleep, true) || setup.set_alarm() < 0)
        return false;
    if (processes_count(proc).cpu_ns == census.cpu_ns)
        return true;
    setup.clear_alarm();
    return false;
}

static void await_next_look(int listener)
{
    struct pollfd fds[] = {{alarms, POLLIN, 0},
                           {asks, POLLIN, 0},
                           {held_since_us ? -1 : listener, POLLIN, 0},
                           {meter.walker.is_busy ? meter.walker.done : -1, POLLIN, 0}};
    bool sleeps = set_alarm();

    if (poll(fds, ARRAY_SIZE(fds), sleeps ? -1 : pause_ms()) < 0)
        usleep(PAUSE_MIN_MS * 1000);
    if (sleeps) {
        meter_read(&meter, false); /* what the disk lost meanwhile is somebody else's */
        meter_settle(&meter);
        setup.clear_alarm();
    }
    if (fds[0].revents && drain(alarms)) {
        busy_ms = now_ms();
        has_tried_to_sleep = false;
    }
    if (fds[1].revents && drain(asks))
        asked_us = now_us();
    if (fds[2].revents & POLLIN)
        receive_call(listener);
}

static int open_files(struct error *err)
{
    sigset_t alarm;

    int r = fs_mkdirs(setup.folder, 0755, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int folder = open(setup.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    mkfifoat(folder, DISK_ASK, 0600);
    sigemptyset(&alarm);
    sigaddset(&alarm, ALARM_SIGNAL);
    if ((asks = openat(folder, DISK_ASK, O_RDWR | O_NONBLOCK | O_CLOEXEC)) < 0 ||
        (state_file = openat(folder, DISK_STATE, O_WRONLY | O_CREAT | O_CLOEXEC, 0644)) < 0 ||
        (alarms = signalfd(-1, &alarm, SFD_NONBLOCK | SFD_CLOEXEC)) < 0 ||
        !(proc = opendir("/proc")))
        return error_errno(err, "cannot watch the disk");
    return 0;
}

/* Otherwise each start would be a chance to write. */
static void resume(void)
{
    bool counts_all = setup.is_forgetful && rules_near_reserve(&meter.space);
    struct stat file = {0};

    if (rules.limit || counts_all) {
        meter_begin_walk(&meter);
        end_walk(FIRST_WALK_WAIT_MS);
    }
    meter_read(&meter, false);
    fstat(setup.strikes, &file);
    note = file.st_size;
    if (rules_note_says_full(note))
        meter_assume(&meter, rules.limit);
    if (counts_all)
        rules_spend(&rules, meter.is_measured ? meter.used : INT64_MAX, meter.used, &meter.space);
    else
        rules_resume(&rules, note, meter.used, &meter.space);
}

int watcher_open(const struct watcher_setup *given, struct error *err)
{
    setup = *given;
    state.limit = setup.sources.limits.limit;
    state.has_quota = setup.set_quota != NULL;
    rules.limit = state.limit - (state.has_quota ? SPACE_QUOTA_EDGE : 0);

    int r = open_files(err);
    if (r < 0)
        return r;
    if ((r = meter_open(&meter, &setup.sources)) < 0)
        return error_sys(err, r, "cannot watch the disk");

    resume();
    if (look() == VERDICT_NO_CHANGE)
        carry_out(VERDICT_NO_CHANGE);
    return 0;
}

void watcher_run(int listener)
{
    do {
        if (held_since_us)
            decide_on_allocation(listener);
        await_next_look(listener);
    } while (look() != VERDICT_END);
    log_line("the workspace kept growing with no room left on the disk, so it is being stopped");
}
