#include "agent/checkpoints/checkpoints.h"

#include "agent/checkpoints/mappings.h"
#include "agent/checkpoints/restore.h"
#include "agent/checkpoints/sending.h"
#include "agent/checkpoints/watches.h"
#include "agent/exec/table.h"
#include "agent/system/disk.h"

#include <sys/sysinfo.h>

/* How long a save is waited for: by a call, which has its own work to do, and by `berth exec`. */
#define CALL_WAIT_MS_MIN 5000
#define CALL_WAIT_MS_MAX 30000
#define STREAM_WAIT_MS 80000 /* the controller gives a stream 90 s to open */

/* A tree of up to this many entries takes a few milliseconds to list. */
#define SMALL_TREE_MAX 5000

#define EXPECT_MS 20000
#define DRAIN_PAUSE_MS 10
#define COMMAND_SHOWN_MAX 80

/* While a job runs: after this much quiet, or this long at most; and with a rest between saves. */
#define QUIET_MS 2000
#define UNSAVED_MS_MAX 30000
#define REST_PER_SAVE 4

#define NOT_SAVED_NOTICE                                                                           \
    "Earlier changes were not all saved when this ran, so an undo may not bring back what it "     \
    "harmed; workspace_changes says what is covered."

static int64_t expected_until_ms;
static struct fiber *follower;
static struct waitq changed;

/* Each ask is answered once a save that began after it has ended. One is under way at a time. */
static uint64_t asks_wanted, asks_sent, asks_answered;
static bool last_ask_failed;

static struct sending *saving;
static bool restoring;
static bool undo_follows; /* the last save was the start of an undo */
static int64_t latest;    /* checkpoint, or 0 before the first save */
static int64_t rested_ms, saved_ms;

/* How many saves have ended; and the one that refused work was waiting for, or 0. */
static uint64_t saves_ended, save_awaited;

static bool is_dirty(void)
{
    watches_drain();
    return mappings_look() || watches_suspects.records.len;
}

static uint64_t ask(void)
{
    asks_wanted = asks_sent + 1;
    fiber_wake(&changed);
    return asks_wanted;
}

static void await_follower(void)
{
    SCOPED_TIMEOUT(MAX(expected_until_ms - now_ms(), 0));

    while (!follower && now_ms() < expected_until_ms && fiber_wait(&changed) == 0)
        continue;
}

/* Returns whether all is saved, or fails as a wait does. It waits for two saves at most. */
static int await_saved(int64_t ms)
{
    SCOPED_TIMEOUT(ms);
    int r = 0;

    await_follower();
    while (r == 0 && follower && (saving || restoring))
        r = fiber_wait(&changed);
    if (r < 0 || !follower || !(undo_follows || is_dirty()))
        return r ?: fiber_status() ?: 1;
    for (uint64_t mine = ask(); r == 0 && follower && asks_answered < mine;)
        r = fiber_wait(&changed);
    return r ?: follower && !last_ask_failed;
}

/*
 * A save that has failed stops nothing, or a full disk would keep `rm` from running. One that is
 * under way does. But under an endless writer one always is, so only the first of them counts.
 */
static int admit(int64_t ms, const char **notice, struct error *err)
{
    int r = await_saved(ms);
    bool has_waited_enough = save_awaited && saves_ended >= save_awaited && !restoring;

    if (r < 0 && (r != -ETIMEDOUT || !has_waited_enough)) {
        if (r == -ETIMEDOUT)
            save_awaited = save_awaited ?: saves_ended + 1;
        return error_set(err, r, "nothing was run: Berth is still saving the files; call again");
    }
    if (r < 0 && saving)
        saving->overtaken = true;
    save_awaited = 0;
    *notice = r > 0 ? NULL : NOT_SAVED_NOTICE;
    return 0;
}

int checkpoints_admit_command(const char **notice, struct error *err)
{
    return admit(STREAM_WAIT_MS, notice, err);
}

void checkpoints_begin_work(struct work *work)
{
    await_saved(-1);
    blame_begin(work);
}

void checkpoints_end_work(struct work *work)
{
    if (work->fiber && follower && is_dirty()) {
        blame_work(work);
        ask();
    }
    blame_end(work);
}

void checkpoints_note_job(struct job *job)
{
    if (job->running && job->input.terminal >= 0)
        job->changes.cause = 0;
    if (!job->running && follower && is_dirty()) {
        blame_job(job);
        ask();
    }
    fiber_wake(&changed);
}

/* The wait counts towards the call's own, and the result says so if it was in vain. */
static int admit_call(struct mcp_request *request, struct buf *new_meta, bool *is_saved,
                      struct error *err)
{
    int64_t began = now_ms();
    AUTO_JSON cJSON *meta = NULL;
    const char *unsaved = NULL;

    int r = admit(MAX(tool_wait_ms(request, CALL_WAIT_MS_MAX), CALL_WAIT_MS_MIN), &unsaved, err);
    *is_saved = !unsaved;
    if (r < 0 || (*is_saved && now_ms() - began < TOOL_WAIT_LEFT_MIN_MS))
        return r;
    if (json_kind(request->meta) != JSON_OBJECT ||
        json_parse(request->meta, &meta, IGNORE_ERROR) < 0)
        meta = cJSON_CreateObject();
    json_set_int(meta, TOOL_SPENT_KEY, json_get_int(meta, TOOL_SPENT_KEY, 0) + now_ms() - began);
    const char *notice = json_get_string(meta, TOOL_NOTICE_KEY);
    if (unsaved)
        json_set_format(meta, TOOL_NOTICE_KEY, "%s%s%s", notice ?: "", notice ? " " : "", unsaved);
    json_print(new_meta, meta);
    request->meta = buf_slice(new_meta);
    return 0;
}

/* Stopping something must never wait. */
static bool may_write(const struct tool *tool)
{
    return !(tool->hints & TOOL_READ_ONLY) && !slice_ends_with(slice_of(tool->name), "_stop") &&
           !streq(tool->name, "reset_session");
}

/* The results of other tools say for themselves what they did. */
static bool runs_programs(const struct tool *tool)
{
    return streq(tool->group, "commands") || streq(tool->name, "execute_code") ||
           streq(tool->name, "project_verify");
}

/* Takes `mark`. Returns whether the controller will see it. */
static bool add_mark(struct mcp_request *request, cJSON *mark)
{
    AUTO_JSON cJSON *owned = mark;
    struct buf *result = &request->result;

    if (!request->exchange->context || fiber_status() < 0 ||
        !slice_ends_with(buf_slice(result), "}") || buf_room(result) < KIB)
        return false;
    buf_truncate(result, result->len - 1);
    buf_puts(result, ",\"" CHECKPOINT_MARK_KEY "\":");
    json_print(result, mark);
    buf_putc(result, '}');
    return true;
}

/* `since` is the checkpoint that holds all that came before the call, or -1 if none does. */
static void mark_call(const struct tool *tool, struct mcp_request *request, struct work *work,
                      int64_t since)
{
    bool dirty = is_dirty();

    if (dirty)
        blame_work(work);
    if (!dirty && !saving && latest == since)
        return;
    if (!add_mark(request,
                  JSON_OF({"cause", blame_cause_json(work->cause)},
                          {"save", json_bool(dirty || saving)},
                          {"tell", json_bool(runs_programs(tool))}, {"since", json_int(since)})) &&
        dirty)
        ask();
}

/* One who asks after a job is told of all that it has changed, from its start. */
static void mark_job(struct mcp_request *request, struct slice arguments)
{
    AUTO_JOB struct job *job = NULL;
    char id[JOB_ID_SIZE];

    if (!json_copy_string(json_member(arguments, "job_id"), id, sizeof(id)) ||
        table_find(id, &job, IGNORE_ERROR) < 0 || job->kind != JOB_COMMAND || !job->changes.cause)
        return;

    /* A job's end has asked for a save already. */
    bool due = saving || asks_answered < asks_wanted || (job->running && is_dirty());
    if (due || job->changes.wrote_ms)
        add_mark(request, JSON_OF({"cause", blame_cause_json(job->changes.cause)},
                                  {"save", json_bool(due)}, {"tell", json_bool(true)}));
}

void checkpoints_run_tool(const struct tool *tool, struct mcp_request *request)
{
    struct work work = {tool->name, json_member(request->params, "arguments"), .cause = 0};
    struct slice meta = request->meta;
    AUTO_BUF struct buf new_meta = {0};
    struct error err;
    bool is_saved;

    if (!may_write(tool)) {
        tool_run(tool, request);
        if (follower && runs_programs(tool))
            mark_job(request, work.arguments);
        return;
    }
    if (admit_call(request, &new_meta, &is_saved, &err) < 0) {
        tool_refuse(request, err.message);
        return;
    }
    int64_t since = is_saved ? latest : -1;
    blame_begin(&work);
    tool_run(tool, request);
    request->meta = meta;
    if (follower)
        mark_call(tool, request, &work, since);
    blame_end(&work);
}

static bool any_job_runs_alone(void)
{
    const struct job *job;

    TAILQ_FOREACH(job, &table_jobs, link)
        if (job->running && job->announced)
            return true;
    return false;
}

/* How long until a running job's changes are due to be saved, or -1 if none are waiting. */
static int64_t time_until_due(void)
{
    int64_t due = watches_last_event_ms ? MIN(watches_last_event_ms + QUIET_MS,
                                              watches_first_event_ms + UNSAVED_MS_MAX)
                                        : saved_ms + UNSAVED_MS_MAX;

    if (!watches_suspects.records.len || saving || restoring || !any_job_runs_alone())
        return -1;
    return MAX(MAX(due, rested_ms) - now_ms(), 0);
}

static void send_asks(void *stream)
{
    for (int r = 0; r == 0 || r == -ETIMEDOUT;) {
        bool is_free = asks_answered == asks_sent;
        int64_t left = is_free ? time_until_due() : -1;

        if (is_free && (asks_wanted > asks_sent || left == 0)) {
            asks_wanted = ++asks_sent;
            r = stream_write(stream, SLICE(&(char){CHECKPOINT_ASK}, 1));
        } else {
            SCOPED_TIMEOUT(left);
            r = fiber_wait(&changed);
        }
    }
}

/* The kernel's queue is short, so it is emptied as events come, though in batches. */
static void drain_events(void *inotify)
{
    while (fiber_wait_readable(*(int *)inotify) == 0) {
        bool had_events = watches_last_event_ms;

        watches_drain();
        if (!had_events)
            fiber_wake(&changed);
        fiber_sleep(DRAIN_PAUSE_MS);
    }
}

static void rest_after_save(int64_t began_ms)
{
    saves_ended++;
    saved_ms = now_ms();
    rested_ms = saved_ms + MAX(QUIET_MS, (saved_ms - began_ms) * REST_PER_SAVE);
}

static void follow(struct stream *stream)
{
    int inotify = watches_start();
    AUTO_GROUP struct fiber_group helpers = {0};
    char answer;

    fiber_start(&helpers, send_asks, stream);
    if (inotify >= 0)
        fiber_start(&helpers, drain_events, &inotify);
    while (stream_read_exact(stream, &answer, 1) > 0) {
        asks_answered = asks_sent;
        last_ask_failed = answer != CHECKPOINT_SAVED;
        if (last_ask_failed)
            rested_ms = now_ms() + UNSAVED_MS_MAX;
        fiber_wake(&changed);
    }
}

void checkpoints_expect(bool expected)
{
    expected_until_ms = expected ? now_ms() + EXPECT_MS : 0;
    if (follower)
        fiber_cancel(follower);
}

int checkpoints_handle_follow(struct mcp_request *request, struct error *err)
{
    struct stream *stream;
    int r = 0;

    while (r == 0 && follower) {
        fiber_cancel(follower);
        r = fiber_wait(&changed);
    }
    if (r < 0)
        return r;
    follower = fiber_self();
    expected_until_ms = latest = 0;
    asks_wanted = asks_answered = asks_sent;
    undo_follows = true; /* one that was cut short, for all that is known here */
    mappings_start();
    if ((r = mcp_accept(request, &stream, err)) == 0)
        follow(stream);

    watches_stop();
    mappings_stop();
    follower = NULL;
    fiber_wake(&changed);
    return r;
}

static int check_free(struct error *err)
{
    int r = 0;

    while (r == 0 && (saving || restoring))
        r = fiber_wait(&changed);
    return r < 0 || follower ? r : error_set(err, ENOTCONN, "no controller follows this agent");
}

static int save(struct mcp_request *request, struct sending *sending, struct error *err)
{
    int64_t last_event_ms = watches_last_event_ms ?: now_ms(), before = latest;
    CLEANUP(suspects_free) struct suspects suspects = watches_take();
    cJSON *blame = blame_take();
    AUTO_JSON cJSON *reply = cJSON_Duplicate(blame, true) ?: cJSON_CreateObject();
    struct sysinfo machine = {0};

    sysinfo(&machine);
    json_set_int(reply, CHECKPOINT_UPTIME_KEY, machine.uptime);
    json_print(&request->result, reply);
    int r = mcp_accept(request, &sending->link.stream, err);
    r = r ?: sending_list(sending, &suspects) ?: sending_serve_contents(sending, &latest);
    if (r == 0) {
        blame_confirm(blame, before && latest != before ? last_event_ms : 0);
        return 0;
    }
    blame_give_back(blame);
    suspects_add_all(&watches_suspects, &suspects);
    mappings_suspect_all();
    return r;
}

int checkpoints_handle_save(struct mcp_request *request, struct error *err)
{
    AUTO_JSON cJSON *params = NULL;
    struct sending sending = {0};
    int64_t began = now_ms();

    int r = json_parse(request->params, &params, err) ?: check_free(err);
    if (r < 0)
        return r;
    r = cursor_open(&sending.cursor, false);
    if (r < 0 && r != -ENOENT)
        return error_sys(err, r, "cannot open the workspace");

    is_dirty();
    if (json_get_bool(params, "everything", false))
        suspects_add(&watches_suspects, SLICE_NONE, false);
    undo_follows = json_get_bool(params, "undoFollows", false);
    if (undo_follows || sending_tree_size <= SMALL_TREE_MAX)
        watches_suspect_hidden_writes();
    sending.max_file_bytes = json_get_int(params, "maxFileBytes", 0);
    saving = &sending;
    r = save(request, &sending, err);
    saving = NULL;

    rest_after_save(began);
    fiber_wake(&changed);
    frame_link_release(&sending.link);
    cursor_close(&sending.cursor);
    return r;
}

int checkpoints_handle_restore(struct mcp_request *request, struct error *err)
{
    struct work work = {.tool = "workspace_undo"};
    char id[JOB_ID_SIZE];
    struct stream *stream;

    disk_await_room();
    int r = check_free(err);
    if (r < 0)
        return r;
    const struct job *writer = blame_find_writer();
    if (writer && !slice_is(json_member(request->params, "force"), "true"))
        return error_set(err, EBUSY,
                         "job %s (%.*s) is writing to the workspace, so nothing was undone; wait "
                         "for it, stop it, or use force",
                         job_id(writer, id), COMMAND_SHOWN_MAX, writer->command);

    restoring = true;
    blame_begin(&work);
    blame_work(&work);
    r = mcp_accept(request, &stream, err) ?: restore_serve(stream);
    blame_end(&work);
    restoring = false;
    fiber_wake(&changed);
    return r;
}
