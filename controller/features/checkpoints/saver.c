#include "controller/features/checkpoints/saver.h"

#include "controller/base/background.h"
#include "controller/features/checkpoints/save.h"
#include "controller/features/checkpoints/undo.h"
#include "lib/base/log.h"

/* An agent may ask this often at once, and then once for each interval. */
#define BURST 256
#define INTERVAL_MS 2

static void note_found(struct history *history, void *ticket)
{
    history->found = *(const uint64_t *)ticket;
    fiber_wake(&history->progressed);
}

static int save_once(struct history *history, uint64_t ticket, struct error *err)
{
    AUTO_TURN turn = NULL;
    struct save_options options = {.found = note_found, .context = &ticket};

    return history_take_turn(history, &turn, err)
               ?: undo_finish_interrupted(history, err) ?: save_checkpoint(history, &options, err);
}

static void note_failure(struct history *history, const char *failure)
{
    if (failure && !streq(failure, history->failure) && history->workspace->link.up)
        log_line("cannot save a checkpoint of %s: %s", history->workspace->record.name, failure);
    free(history->failure);
    history->failure = xstrdup(failure);
}

static void run_saver(void *argument)
{
    struct history *history = argument;
    struct error err;

    while (history->saved < history->asked) {
        uint64_t ticket = history->asked;
        bool listed_all = history->must_list_all;

        int r = save_once(history, ticket, &err);
        note_failure(history, r < 0 ? err.message : NULL);
        history->saved = history->found = ticket;
        fiber_wake(&history->progressed);
        if (r == 0 && history->must_list_all && !listed_all)
            history->asked++;
    }
    history->has_saver = false;
    workspace_let_go(history->workspace);
}

uint64_t saver_ask(struct history *history)
{
    uint64_t ticket = ++history->asked;

    if (!TAKE_VALUE(history->has_saver, true)) {
        workspace_ref(history->workspace);
        background_start(run_saver, history);
    }
    return ticket;
}

static int await(struct history *history, const uint64_t *served, uint64_t ticket)
{
    int r = 0;

    while (r == 0 && *served < ticket)
        r = fiber_wait(&history->progressed);
    return r;
}

int saver_await_found(struct history *history, uint64_t ticket)
{
    return await(history, &history->found, ticket);
}

int saver_await_saved(struct history *history, uint64_t ticket)
{
    return await(history, &history->saved, ticket);
}

static void serve_agent(struct history *history, struct stream *stream)
{
    char byte;

    for (int64_t due = 0; stream_read_exact(stream, &byte, 1) > 0;) {
        if ((due > now_ms() && fiber_sleep(due - now_ms()) < 0) ||
            saver_await_saved(history, saver_ask(history)) < 0)
            return;
        byte = history->failure ? CHECKPOINT_FAILED : CHECKPOINT_SAVED;
        if (stream_write(stream, SLICE(&byte, 1)) < 0)
            return;
        due = MAX(due, now_ms() - BURST * INTERVAL_MS) + INTERVAL_MS;
    }
}

void saver_follow(void *argument)
{
    struct workspace *workspace = argument;
    struct history *history = history_of(workspace);
    AUTO_STREAM struct stream *stream = NULL;
    struct error ignored; /* whoever needs a checkpoint is told */

    if ((history_check_agent(workspace, &ignored)
             ?: link_open_stream(workspace, CHECKPOINT_FOLLOW_METHOD, NULL, &stream, NULL,
                                 &ignored)) == 0) {
        history->is_followed = history->may_have_undo = true;
        fiber_wake(&history->progressed);
        if (!workspace->record.filling)
            saver_ask(history);
        serve_agent(history, stream);
    }
    history->is_followed = false;
    history->cannot_follow = true;
    fiber_wake(&history->progressed);
}
