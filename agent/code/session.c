#include "agent/code/session.h"

#include "agent/exec/process.h"
#include "agent/exec/report.h"
#include "agent/settings.h"
#include "lib/base/fs.h"
#include "lib/linux/cgroup.h"

#include <signal.h>

#define INTERPRETERS_MAX 32
#define SESSIONS_MAX 256 /* the rest only remember why they ended */
#define START_TIMEOUT_MS 300000
#define START_OUTPUT_MAX 1024

/* Nothing announces that memory is getting short, so while code runs it is looked at. */
#define MEMORY_RECHECK_MS 25
#define MEMORY_MARGIN (48 * MIB)

/* When memory goes faster than that, the kernel is to take an idle interpreter, not a busy one. */
#define OOM_SCORE_BUSY "20"
#define OOM_SCORE_IDLE "1000"

#define LOSS_EXPIRED "expired after going unused"
#define LOSS_MEMORY "was ended to free memory"
#define LOSS_CROWDED "was ended to make room for other sessions"
#define LOSS_ENDED "ended between calls"

/* The least recently used is first. */
static TAILQ_HEAD(, session) sessions = TAILQ_HEAD_INITIALIZER(sessions);
static size_t session_count;
static struct waitq changed;
static bool is_tended;

static bool is_idle(const struct session *session)
{
    return TAILQ_EMPTY(&session->turns);
}

static bool is_alive(const struct session *session)
{
    return session->interpreter && session->interpreter->job->running;
}

struct census {
    struct session *oldest_idle; /* of those that are alive */
    size_t alive, busy;
    size_t promised; /* the memory that interpreters which are starting will come to use */
};

static struct census take_census(void)
{
    struct census census = {0};
    struct session *session;

    TAILQ_FOREACH(session, &sessions, link) {
        if (session->starting)
            census.promised += session->language->memory;
        if (!is_alive(session) && !session->starting)
            continue;
        census.alive++;
        census.busy += !is_idle(session);
        if (!census.oldest_idle && is_idle(session))
            census.oldest_idle = session;
    }
    return census;
}

/* Cached files count as free, even those in use: a JVM's jars would otherwise fill a sandbox. */
static bool has_memory(size_t wanted)
{
    int64_t used, limit;

    if (cgroup_memory(&used, &limit) < 0)
        return true;
    used -= cgroup_number(CGROUP_MEMORY, ".", "memory.stat",
                          cgroup_is_unified() ? "active_file" : "total_active_file", 0);
    return limit - used >= (int64_t)wanted;
}

static void set_oom_score(const struct session *session, const char *score)
{
    if (!is_alive(session))
        return;
    AUTO_FREE char *path =
        xasprintf("/proc/%d/oom_score_adj", (int)process_pid(session->interpreter->job));
    fs_poke(path, score, IGNORE_ERROR);
}

/* Each of these three waits, but is done with the session before it does. */
void session_end_interpreter(struct session *session)
{
    session->runs = 0;
    interpreter_free(TAKE_PTR(session->interpreter));
}

static void evict(struct session *session, const char *why)
{
    if (session->runs)
        session->loss = why;
    session_end_interpreter(session);
}

static void forget(struct session *session)
{
    struct interpreter *interpreter = session->interpreter;

    TAILQ_REMOVE(&sessions, session, link);
    session_count--;
    free(session->id);
    free(session);
    interpreter_free(interpreter);
}

void session_sweep(void)
{
    struct session *session;

    do {
        TAILQ_FOREACH(session, &sessions, link)
            if (session->was_reset && is_idle(session))
                break;
        if (session)
            forget(session);
    } while (session);
}

/* A fiber, for as long as the agent lasts. */
static void tend(UNUSED void *unused)
{
    while (fiber_status() == 0) {
        struct census census = take_census();
        struct session *oldest = census.oldest_idle;
        int64_t left = oldest ? oldest->last_used + settings.session_idle_ms - now_ms() : -1;

        if (oldest && left <= 0) {
            evict(oldest, LOSS_EXPIRED);
        } else if (oldest && census.busy) {
            fiber_sleep(MEMORY_RECHECK_MS);
            census = take_census();
            if (census.oldest_idle && census.busy && !has_memory(MEMORY_MARGIN))
                evict(census.oldest_idle, LOSS_MEMORY);
        } else {
            SCOPED_TIMEOUT(left);
            fiber_wait(&changed);
        }
    }
    while (!TAILQ_EMPTY(&sessions) && is_idle(TAILQ_FIRST(&sessions)))
        forget(TAILQ_FIRST(&sessions));
}

static struct session *find_or_add(const struct language *language, const char *id)
{
    struct session *session;

    TAILQ_FOREACH(session, &sessions, link)
        if (session->language == language && streq(session->id, id) && !session->was_reset)
            return session;
    session = NEW(struct session);
    session->language = language;
    session->id = xstrdup(id);
    TAILQ_INIT(&session->turns);
    TAILQ_INSERT_TAIL(&sessions, session, link);
    session_count++;
    return session;
}

void session_join(struct turn *turn, const struct language *language, const char *id)
{
    turn->session = find_or_add(language, id);
    TAILQ_INSERT_TAIL(&turn->session->turns, turn, link);
    if (!TAKE_VALUE(is_tended, true))
        fiber_start(NULL, tend, NULL);
    fiber_wake(&changed);
}

int session_await_turn(struct turn *turn)
{
    int r = fiber_status();

    while (r == 0 && TAILQ_FIRST(&turn->session->turns) != turn)
        r = fiber_wait(&changed);
    return r;
}

void session_leave(struct turn *turn)
{
    struct session *session = TAKE_PTR(turn->session);

    TAILQ_REMOVE(&session->turns, turn, link);
    TAILQ_REMOVE(&sessions, session, link);
    TAILQ_INSERT_TAIL(&sessions, session, link);
    session->last_used = now_ms();
    fiber_wake(&changed);
    if (!is_idle(session))
        return;
    if (session->was_reset || (!session->interpreter && !session->loss)) {
        forget(session);
        return;
    }
    set_oom_score(session, OOM_SCORE_IDLE);
    if (session_count <= SESSIONS_MAX)
        return;
    TAILQ_FOREACH(session, &sessions, link)
        if (is_idle(session) && !is_alive(session))
            break;
    if (session)
        forget(session);
}

/* Ends idle interpreters, and waits for busy ones to become idle. With none left, it is tried. */
static int make_room(const struct language *language)
{
    for (;;) {
        struct census census = take_census();
        bool is_crowded = census.alive >= INTERPRETERS_MAX;

        if (!census.alive || (!is_crowded && has_memory(language->memory + census.promised)))
            return 0;
        if (census.oldest_idle && !census.promised)
            evict(census.oldest_idle, is_crowded ? LOSS_CROWDED : LOSS_MEMORY);
        else if (fiber_wait(&changed) < 0)
            return fiber_status();
    }
}

static int await_ready(struct session *session, struct error *err)
{
    struct job *job = session->interpreter->job;
    const char *title = session->language->title;
    AUTO_BUF struct buf output = {0};
    SCOPED_TIMEOUT(START_TIMEOUT_MS);

    int r = interpreter_await(session->interpreter, NULL);
    if (r == 0)
        return 0;
    report_tail(job, JOB_STDERR, 0, START_OUTPUT_MAX, &output);
    if (job->cause == JOB_OUT_OF_MEMORY)
        r = error_set(err, ENOMEM, "%s ran out of memory as it started; it needs %zu MiB free",
                      title, session->language->memory / MIB);
    else if (r == -EPIPE)
        r = error_set(err, r, "%s did not start (exit code %d): %s", title, job->exit_code,
                      buf_string(&output));
    else
        r = error_sys(err, r, "%s did not start", title);
    session_end_interpreter(session);
    return r;
}

int session_start(struct session *session, struct error *err)
{
    session_sweep();
    if (is_alive(session)) {
        set_oom_score(session, OOM_SCORE_BUSY);
        return 0;
    }
    if (session->interpreter)
        evict(session,
              session->interpreter->job->cause == JOB_OUT_OF_MEMORY ? LOSS_MEMORY : LOSS_ENDED);

    int r = make_room(session->language);
    if (r < 0)
        return error_sys(err, r, "stopped waiting for memory");
    session->starting = true;
    r = interpreter_start(session->language, session->id, &session->interpreter, err);
    set_oom_score(session, OOM_SCORE_BUSY);
    r = r ?: await_ready(session, err);
    session->starting = false;
    fiber_wake(&changed);
    return r;
}

size_t session_reset(const struct language *language, const char *id)
{
    struct session *session;
    struct turn *turn;
    size_t others = 0;

    TAILQ_FOREACH(session, &sessions, link) {
        if (language && session->language != language)
            continue;
        if (!streq(session->id, id)) {
            others += is_alive(session) && !session->was_reset;
            continue;
        }
        session->was_reset = true;
        TAILQ_FOREACH(turn, &session->turns, link)
            if (turn->unattended)
                job_signal(turn->job, SIGKILL);
    }
    return others;
}
